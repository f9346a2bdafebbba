// Merges the logs of `Hot` and `Runs` into the destination, always with the same bits.
#pragma once

#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// Totals that are wider than the destination must all meet before they are rounded. That takes a
/// second copy of the entries, and room to sort their keys and addresses.
int64_t regrouping_bytes(const Facts& facts, int64_t totals_in_entry, int64_t entries);

/// Whether each of a log's keys is above the one before.
bool ascends(const Piece& log);

/// Each key takes its entries in the order of the logs, which are used up. Without memory, nothing
/// is written.
Status merge_logs(Kernel merge, const Job& job, const Context& context, int64_t pieces,
                  SumPiece* logs, bool each_ascends);

}  // namespace indexjit::cpu
