// Runs one round of an exported function through the CUDA launcher. Generated code builds these
// structures as lists of words.
#pragma once

#include "templates/export/call.h"
#include "templates/export/cuda_device.h"

namespace indexjit::exported {

struct CudaJob : cuda::Job {
  const CudaModule* modules;  ///< Every one that the launcher could ask for.
  int64_t module_count;

  // What to say if this is a check, and it fails.
  const char* message;
  int64_t status, axis, axis_size;
};

struct CudaRound {
  const CudaJob* job;
  const CudaJob* counter;  ///< Null unless the job compacts.
  Operands operands;
  int64_t row_bytes;   ///< Of a compaction.
  const Input* lists;  ///< The lists in the plan's text that it reads, which are in host memory.
  int64_t list_count;
};

extern "C" {
/// Returns a compaction's length, or 0, or the negative of a status.
int64_t indexjit_export_cuda_run(Call* call, const CudaRound* round, char** arrays);
/// The launcher's scratch for a job, or for the counter of a compaction. Unless `exact`, the
/// job's sizes are only the largest that they can be.
int64_t indexjit_export_cuda_scratch(const int64_t* words, int64_t exact);
/// Releases what the call holds, in stream order, and passes `outcome` on.
int64_t indexjit_export_cuda_end(Call* call, int64_t outcome);
}

}  // namespace indexjit::exported
