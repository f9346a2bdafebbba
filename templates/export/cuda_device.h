// What an exported CUDA function keeps for the life of the process: the driver, and its kernels in
// each context that has called it.
#pragma once

#include "templates/cuda/host/api.h"
#include "templates/cuda/host/job.h"

namespace indexjit::exported {

/// The warp width that an export's kernels are compiled for.
inline constexpr int kWarp = 32;

struct LoadedModule;

struct CudaModule {
  int64_t skeleton, alignment;
  const char* image;      ///< The CUBIN.
  LoadedModule** loaded;  ///< A list, which starts empty, with an entry for each context.
};

/// Null if there is no usable driver.
const cuda::Api* find_driver();

/// Sets `function` to one of the module's kernels in the current context, loading it if need be.
cuda::Result find_kernel(const cuda::Api& api, const CudaModule& module, int entry,
                         void*& function);

}  // namespace indexjit::exported
