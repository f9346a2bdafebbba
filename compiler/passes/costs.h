// Estimates how long a statement takes on the CPU. That decides only how its work is cut.
#pragma once

#include "compiler/passes/specialise.h"

namespace indexjit {

/// Fills in the costs among the plan's facts, from its fetches and its other facts.
void estimate_costs(const Statement& s, const std::vector<AxisSet>& axes, const cpu::Tuning& tuning,
                    Specialisation& plan);

}  // namespace indexjit
