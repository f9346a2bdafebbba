// Estimates the work of each way to sum short rows whose keys repeat. The estimates decide how a
// sum rounds, so they are integers, and the same on every machine.
#pragma once

#include "templates/cpu/sample.h"
#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// Work is counted in bytes: those of a position's row, and this many for finding the row.
inline constexpr int64_t kPositionWork = 64;

/// From this length on, runs repay `Strategy::Hot` for holding their row in registers.
inline constexpr int64_t kMinHeldHotRun = 12;

/// Of a private copy of the destination.
inline int64_t copy_bytes(const Facts& facts) {
  return times(facts.span / facts.item_size, facts.accumulator_size);
}

/// The mean of the time on one thread, and with a thread for each piece. `Strategy::Direct` stands
/// for any sum in the order of the view.
int64_t work_per_position(const Facts& facts, const Statistics& statistics, const Choice& choice);

}  // namespace indexjit::cpu
