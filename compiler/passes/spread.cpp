#include "compiler/passes/spread.h"

#include "compiler/passes/program.h"
#include "templates/cpu/support.h"

namespace indexjit {
namespace {

/// With so many operations for each point, as `exp` has, idle lanes cost more than the tables do.
/// Wider rows, and longer segments of scalars, leave few lanes idle anyway.
constexpr std::int64_t kLongFunction = 20;
constexpr std::int64_t kMostMeanLength = 48;
/// A shorter function gains only if a vector would hold so few scalars.
constexpr std::int64_t kShortFunction = 6, kMostTinyLength = 3;
/// A reduction has to walk its segments a second time, and so gains less.
constexpr std::int64_t kReducedFunction = 12, kMostReducedLength = 10;
/// Beside gathers, a single operation is faster one by one unless the lengths are tiny and random.
constexpr std::int64_t kGatheredFunction = 2;
/// An update can't overshoot, and so would mispredict the end of each segment. Up to this mean size
/// of those, that costs more than the tables do.
constexpr std::int64_t kMostUpdatedBytes = 256;
/// For each point. More tables would leave L1, and could overflow a small stack.
constexpr std::int64_t kMostSpreadBytes = 40;

}  // namespace

bool gains_from_spread(const Statement& s, const std::vector<AxisSet>& axes, int walked, int axis,
                       bool in_order) {
  if (s.combine == Combine::Check || is_long(s) || s.head >= 0 || s.listing != Listing::None)
    return false;
  const Access& to = s.destination;
  const bool has_row = axis + 1 < s.rank();
  const std::int64_t width = has_row ? s.extents.back().value_or(kMaxUnrolledRow) : 1;
  if (has_row && (width < 2 || width >= cpu::kCacheLine / std::max<std::int64_t>(to.dtype.size, 4)))
    return false;
  const bool reduces = !to.form.lookups.empty();
  if (s.writes() && !reduces && !is_flat(to.form, to.dtype, axis, static_cast<int>(width)))
    return false;
  const std::optional<SpreadPlan> plan =
      plan_spread(s, axes, walked, axis, static_cast<int>(width));
  if (!plan || (reduces && (axes[s.value] & axis_bit(axis)) == 0)) return false;
  std::int64_t bytes = 0;
  for (const int id : plan->spread) bytes += s.nodes[id].dtype.size;
  for (const int id : plan->gathered) bytes += s.nodes[id].dtype.size;
  if (bytes > kMostSpreadBytes) return false;

  std::int64_t operations = 0;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    const bool by_point = plan->in_vectors[id] && (axes[id] & axis_bit(axis)) != 0;
    operations += by_point && s.nodes[id].op != Op::Load ? 1 : 0;
  }
  // This decides bits, so no length has a say.
  if (in_order) return !plan->gathered.empty() && operations >= kGatheredFunction;
  const Int& segments = s.nodes[walked].bound;
  // An export that can't know the lengths would lose far more on short segments than on long ones.
  if (!segments.known() || !s.extents[axis].known()) return operations >= kLongFunction;
  const auto pays = [&](std::int64_t least_operations, std::int64_t most_length) {
    return operations >= least_operations &&
           s.extents[axis].value() / most_length <= segments.value();
  };
  const bool updates =
      !reduces && (s.combine != Combine::Set || s.condition >= 0 || reads_destination(s));
  if (updates && pays(0, kMostUpdatedBytes / (width * std::max<std::int64_t>(to.dtype.size, 4))))
    return true;
  if (has_row) return operations >= kLongFunction;
  if (reduces) return pays(kReducedFunction, kMostReducedLength);
  return pays(kLongFunction, kMostMeanLength) || pays(kShortFunction, kMostTinyLength);
}

}  // namespace indexjit
