// Runs a prepared call on a CUDA device: gives the launcher its stream, memory and kernels.
#pragma once

#include "runtime/cuda/jobs.h"
#include "runtime/cuda/modules.h"
#include "templates/cuda/host/launcher.h"

namespace indexjit {

/// Has the methods of `CpuLaunch`. The device's context is current for as long as it lives.
class CudaLaunch {
 public:
  /// `arrays` has a place for each operand, and then one for the destination, which may be
  /// filled in later. Operands in host memory are copied to the device.
  CudaLaunch(const Request& request, Prepared& prepared, Host& host, char* const* arrays);
  CudaLaunch(const CudaLaunch&) = delete;
  CudaLaunch& operator=(const CudaLaunch&) = delete;

  /// The host's result. If it is to be zeroed, `run` does that on the stream.
  char* allocate_result(NewArray array);

  void run(bool fresh);
  std::int64_t count();
  void compact();
  void precompile();

 private:
  void begin(bool waits);
  char* upload(int slot);
  void* function(cuda::Task& task, cuda::Variant variant, int entry);
  void finish(const cuda::Outcome& outcome) const;

  const Request& request_;
  Prepared& prepared_;
  Host& host_;
  char* const* given_;
  cuda::Jobs& jobs_;
  const cuda::Gpu& gpu_;
  cuda::Context context_;
  cuda::Current current_;
  std::vector<char*> arrays_;
  std::vector<std::shared_ptr<void>> scratch_;
  std::int64_t length_ = 0;
  bool capturing_ = false;
  bool was_ready_ = true;
};

}  // namespace indexjit
