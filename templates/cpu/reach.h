// Chooses how many rows or scalars each short segment takes; see short_rows.h and segment_terms.h
// in compiler/llvm/.
#pragma once

#include "templates/cpu/job.h"

namespace indexjit::cpu {

/// The `SegmentPiece::reach` that suits a sample of the segments' lengths. It changes no bit.
int64_t cheapest_reach(const Facts& facts, const Context& context);

}  // namespace indexjit::cpu
