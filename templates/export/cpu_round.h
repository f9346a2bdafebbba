// Runs one round of an exported function through the CPU driver. Generated code builds these
// structures as lists of words.
#pragma once

#include "templates/driver/job.h"
#include "templates/export/call.h"

namespace indexjit::exported {

/// What to say if one of a job's checks fails.
struct Diagnosis {
  const char* message;
  int64_t axis, axis_size;
  /// Stores the index at a position in the slot after the destination. Null for a division.
  const driver::Job* probe;
};

struct CpuRound {
  const driver::Job* job;
  const driver::Job* counter;  ///< Null unless the job compacts.
  const Diagnosis* diagnoses;  ///< One for each of the job's checks.
  Operands operands;
  int64_t row_bytes;  ///< Of a compaction.
};

extern "C" {
/// Returns a compaction's length, or 0, or the negative of a status.
int64_t indexjit_export_run(Call* call, const CpuRound* round, char** arrays);
/// The most that the driver allocates for a job with these facts, or with fewer positions.
int64_t indexjit_export_scratch(const driver::Facts* facts);
}

}  // namespace indexjit::exported
