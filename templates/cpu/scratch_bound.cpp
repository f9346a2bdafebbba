#include "templates/cpu/scratch_bound.h"

#include "templates/cpu/support.h"

namespace indexjit::cpu {

int64_t scratch_bound(const Facts& facts, const Tuning& tuning) {
  if (facts.positions == 0 || facts.width == 0 || facts.span <= 0) return 0;
  // No memory holds the scratch of so many points, and the strategies' sums could overflow.
  constexpr int64_t kMostPoints = int64_t{1} << 48;
  if (times(facts.positions, facts.width) > kMostPoints) return INT64_MAX / 2;
  int64_t most = 0;
  for (int at = 0; at < kStrategyCount; ++at) {
    const auto strategy = static_cast<Strategy>(at);
    if (allows(facts, strategy) && row_of(strategy).scratch != nullptr)
      most = max(most, row_of(strategy).scratch(facts, strategy, tuning));
  }
  return most;
}

}  // namespace indexjit::cpu
