// Runs one step of an exported function on CUDA. Generated code builds these structures as lists of
// words.
#pragma once

#include "templates/export/call.h"
#include "templates/export/cuda_device.h"

namespace indexjit::exported {

struct CudaJob : cuda::Job {
  const CudaModule* modules;  ///< Every one that the launcher could ask for.
  int64_t module_count;
  Diagnosis diagnosis;  ///< If this is a check.
};

extern "C" {
/// Returns a compaction's length, or 0, or the negative of a status. `lists` are those in the
/// plan's text that this step is the first to read, which are still in host memory.
int64_t indexjit_export_cuda_run(Call* call, const executor::Step<CudaJob>* step, char** arrays,
                                 const executor::Extent* lists, int64_t list_count);
/// The launcher's scratch for a job, or for the counter of a compaction. Unless `exact`, the
/// job's sizes are only the largest that they can be.
int64_t indexjit_export_cuda_scratch(const int64_t* words, int64_t exact);
/// Releases what the call holds, in stream order, and passes `outcome` on.
int64_t indexjit_export_cuda_end(Call* call, int64_t outcome);
}

}  // namespace indexjit::exported
