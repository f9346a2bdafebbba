// Finds the statements whose short segments of narrow rows or scalars can go without a branch on
// their lengths.
#pragma once

#include "compiler/passes/specialise.h"

namespace indexjit {

/// For a reduction by the segments that the plan walks, once its fetches are planned. `axes` are
/// the nodes' dependencies within such a walk. See compiler/llvm/short_rows.h, and for scalars
/// segment_terms.h.
void plan_short_rows(const Statement& s, const std::vector<AxisSet>& axes,
                     const cpu::Tuning& tuning, Specialisation& plan);

/// For a read of scalars that walks segments: whether those are many, and of about a vector or a
/// few.
bool reads_uneven_segments(const Statement& s, const std::vector<AxisSet>& axes,
                           const Specialisation& plan, const cpu::Tuning& tuning);

/// For any other statement that would walk segments: whether its rows are so narrow, and so few to
/// a segment, that it had better list their segments' numbers; see compiler/llvm/numbering.h.
bool lists_short_rows(const Statement& s, const std::vector<AxisSet>& axes,
                      const Specialisation& plan, const cpu::Tuning& tuning);

}  // namespace indexjit
