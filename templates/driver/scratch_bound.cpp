#include "templates/driver/scratch_bound.h"

#include "templates/driver/run.h"
#include "templates/driver/schedule.h"
#include "templates/driver/summation.h"

namespace indexjit::driver {

int64_t scratch_bound(const Facts& facts, const Tuning& tuning) {
  if (facts.positions == 0 || facts.width == 0 || facts.span <= 0) return 0;
  // A job that is too small to be sampled runs directly, if it can.
  const bool chooses = is_worth_scheduling(facts, tuning) || !allows(facts, Strategy::Direct);
  const int64_t dealt =
      chooses && allows(facts, Strategy::Partitioned) ? partitioned_bytes(facts, tuning) : 0;
  int64_t most = dealt;
  constexpr Strategy kListing[] = {Strategy::Listed, Strategy::Last, Strategy::Grouped};
  for (const Strategy strategy : kListing) {
    if (chooses && allows(facts, strategy)) most = max(most, lists_bytes(facts, strategy, tuning));
  }
  if (const Choice general = general_summation(facts); general.strategy == Strategy::Private) {
    most = max(most, private_bytes(facts, general.pieces) + dealt);
  }
  if (is_worth_widening(facts)) most = max(most, private_bytes(facts, 1));
  constexpr Strategy kLogging[] = {Strategy::Hot, Strategy::Runs};
  for (const Strategy strategy : kLogging) {
    if (!allows(facts, strategy) || !is_large(facts)) continue;
    // Without statistics, as many logs as there can be.
    most = max(most, logged_bytes(facts, {strategy, summation_pieces(facts, {}, strategy)}));
  }
  return most;
}

}  // namespace indexjit::driver
