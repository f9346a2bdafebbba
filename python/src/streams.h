// Fits a call on a CUDA device in with the streams and the memory of its arrays' libraries.
#pragma once

#include <unordered_map>

#include "python/src/libraries.h"
#include "runtime/call/request.h"

namespace indexjit::python {

class DeviceWork {
 public:
  /// The call joins the current stream of the first of `arrays`, which are those on the device.
  /// That stream now waits for the others'.
  DeviceWork(Device device, std::span<PyObject* const> arrays);
  DeviceWork(const DeviceWork&) = delete;
  DeviceWork& operator=(const DeviceWork&) = delete;

  [[nodiscard]] void* stream() const { return resources_.stream; }
  /// On PyTorch's stream, scratch comes from its allocator, which may have cached the whole card.
  [[nodiscard]] const Resources* resources() const { return &resources_; }

  /// Once all work is queued, makes the other streams wait for it. A library that shows no stream
  /// could reuse an array's memory meanwhile, so its arrays and the `capsules` are kept until a
  /// later call finds the work done.
  void finish(std::span<const nb::object> capsules);

 private:
  void* allocate_scratch(std::size_t bytes);

  Device device_;
  Resources resources_;
  std::vector<void*> other_streams_;
  std::vector<nb::object> unordered_;  ///< The arrays of libraries that show no stream.
  const DLPackExchangeAPI* allocator_ = nullptr;
  std::unordered_map<void*, DLManagedTensorVersioned*> scratch_;
};

}  // namespace indexjit::python
