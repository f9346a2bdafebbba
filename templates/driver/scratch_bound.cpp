#include "templates/driver/scratch_bound.h"

#include "templates/driver/choose.h"
#include "templates/driver/support.h"

namespace indexjit::driver {
namespace {

int64_t bytes_for(const Facts& facts, const Choice& choice) {
  switch (choice.strategy) {
    case Strategy::Private: return private_bytes(facts, choice.pieces);
    case Strategy::Hot: return logged_bytes(facts, Part::Hot, choice.pieces);
    case Strategy::Runs: return logged_bytes(facts, Part::Runs, choice.pieces);
    case Strategy::Grouped: return grouped_bytes(facts);
    case Strategy::Direct:
    case Strategy::Owned: break;
  }
  return 0;
}

}  // namespace

int64_t scratch_bound(const Facts& facts) {
  if (facts.positions == 0 || facts.width == 0) return 0;
  // Fewer positions may be sorted where more are summed in private copies.
  int64_t most = (facts.strategies & bit(Strategy::Grouped)) != 0 ? grouped_bytes(facts) : 0;
  most = max(most, bytes_for(facts, choose_general(facts)));
  if (!wants_statistics(facts)) return max(most, bytes_for(facts, choose(facts, {})));
  // The extremes of a sample: one key in the longest runs, and two keys in the shortest.
  constexpr int kKeys = Sample::kMaxKeys;
  const Statistics extremes[] = {{.sampled = kKeys, .distinct = 1, .runs = kKeys / Sample::kWindow},
                                 {.sampled = kKeys, .distinct = 2, .runs = kKeys}};
  for (const Statistics& sample : extremes)
    most = max(most, bytes_for(facts, choose(facts, sample)));
  return most;
}

}  // namespace indexjit::driver
