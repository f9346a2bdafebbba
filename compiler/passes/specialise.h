// Decides a statement's loop shape, its prefetching, and the strategies that are right for it.
#pragma once

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace indexjit {

struct Preferences {
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
  bool aliased = false;   ///< Elements of the destination may share memory.
  bool bake_all = false;  ///< The kernel serves one layout only, as an exported one does.
  cpu::Tuning tuning{};
};

struct FetchPlan {
  Fetch::Type type = Fetch::Type::Demand;
  Int low{}, step{};
  std::int32_t most_step = 0;
};

struct Specialisation {
  bool has_row = false;
  bool bake_width = false;
  bool banded = false;
  int walked = -1;  ///< As in `Program`.
  bool in_lanes = false;
  std::vector<FetchPlan> fetches;  ///< One for each node, then one for the destination.
  cpu::BasicFacts<Int> facts;
};

/// `statement` is simplified.
Specialisation specialise(const Statement& statement, const Preferences& preferences);

}  // namespace indexjit
