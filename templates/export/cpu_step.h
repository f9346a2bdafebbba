// Runs one step of an exported function on the CPU. Generated code builds these structures as lists
// of words.
#pragma once

#include "templates/cpu/job.h"
#include "templates/export/call.h"

namespace indexjit::exported {

struct CpuJob : cpu::Job {
  Diagnosis diagnosis;  ///< If this is a check.
};

extern "C" {
/// Returns a compaction's length, or 0, or the negative of a status.
int64_t indexjit_export_run(Call* call, const executor::Step<CpuJob>* step, char** arrays);
/// The most that the driver allocates for a job with these facts, or with fewer positions.
int64_t indexjit_export_scratch(const cpu::Facts* facts);
/// Releases what the call holds, and passes `outcome` on.
int64_t indexjit_export_end(Call* call, int64_t outcome);
}

}  // namespace indexjit::exported
