// Writes a large result past the caches, whatever kernel makes it. The kernel writes a few
// positions at a time to a buffer in L1. From there whole cache lines go to memory, and so need not
// be read from there first.
#pragma once

#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// Whether the functions below can take the job.
bool can_stream(const Facts& facts);

/// Each does what a call of the kernel would, and gives a negative number where that does.
int64_t run_streamed(Kernel kernel, const Job& job, const Context& context, const Piece& piece);
int64_t compact_streamed(Kernel kernel, const Job& job, const Context& context,
                         const CompactPiece& rows);

}  // namespace indexjit::cpu
