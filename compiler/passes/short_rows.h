// Finds the reductions whose short segments of narrow rows can go without a branch on their
// lengths; see compiler/llvm/short_rows.h.
#pragma once

#include "compiler/passes/specialise.h"

namespace indexjit {

/// For a reduction by the segments that the plan walks, once its fetches are planned. `axes` are
/// the nodes' dependencies within such a walk.
void plan_short_rows(const Statement& s, const std::vector<AxisSet>& axes,
                     const cpu::Tuning& tuning, Specialisation& plan);

}  // namespace indexjit
