// Decides what a CPU kernel prefetches, and along which axis it looks ahead for that.
#pragma once

#include "compiler/passes/specialise.h"

namespace indexjit {

/// Sets `fetches`, `runs_on` and `short_axes`, from the plan's loop shape. `axes` are the nodes'
/// dependencies in those loops.
void plan_fetches(const Statement& s, const std::vector<AxisSet>& axes, bool transposed,
                  const Preferences& preferences, Specialisation& plan);

}  // namespace indexjit
