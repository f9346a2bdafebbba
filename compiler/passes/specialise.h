// Decides a statement's loop shape, its prefetching, and the strategies that are right for it.
#pragma once

#include "compiler/passes/program.h"
#include "templates/driver/job.h"

namespace indexjit {

/// Single elements are worth prefetching only from tables that outgrow the shared cache.
inline constexpr std::int64_t kCachedBytes = 8 << 20;

struct Preferences {
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
  bool aliased = false;   ///< Elements of the destination may share memory.
  bool bake_all = false;  ///< The kernel serves one layout only, as an exported one does.
};

struct FetchPlan {
  Fetch::Type type = Fetch::Type::Demand;
  Int low{}, bytes{};
};

struct Specialisation {
  bool has_row = false;
  bool bake_width = false;
  std::vector<FetchPlan> fetches;  ///< One for each node, then one for the destination.
  driver::BasicFacts<Int> facts;
};

/// `statement` is simplified.
Specialisation specialise(const Statement& statement, const Preferences& preferences);

}  // namespace indexjit
