#include "compiler/passes/specialise.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/numbers.h"
#include "compiler/passes/tiles.h"

namespace indexjit {
namespace {

using driver::Strategy;

/// Longer rows of a read are cut between threads, like any other run of positions.
constexpr std::int64_t kMaxRow = 1 << 15;
/// Tables up to this size stay in a core's own cache, where prefetching only adds work.
constexpr std::int64_t kNearBytes = 1 << 20;
/// A prefetch doubles the work for a single element, so that pays only for larger tables.
constexpr std::int64_t kNearElementBytes = kNearBytes * 3 / 2;
/// The widest stretch of a table that is fetched whole for a row of lookups into it.
constexpr std::int64_t kMaxWindow = 1 << 15;
/// From this many elements on, a kernel for one more row width is worth compiling.
constexpr std::int64_t kLargeJob = 1 << 17;

// Picoseconds, roughly. They decide only how work is cut.
constexpr std::int64_t kByteCost = 12;
constexpr std::int64_t kLookupCost = 100;
constexpr std::int64_t kScatteredCost = 450;
constexpr std::int64_t kMissCost = 1200;

bool scatters(const Statement& s) {
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (s.repeats(axis)) return true;
  }
  return false;
}

bool has_row(const Statement& s) {
  if (s.compacts) return s.rank() > s.mask_rank;
  if (!s.writes() || s.rank() == 1 || s.repeats(s.rank() - 1)) return false;
  return scatters(s) || s.extents.back().value_or(0) < kMaxRow;
}

/// Widths are baked in sparingly, and never the length of an index, which changes between calls.
bool bakes_width(const Statement& s, const std::vector<AxisSet>& axes) {
  const std::int64_t width = s.extents.back().value_or(0);
  if (width == 0 || width > 64 || looks_up_along(s.nodes, axes, s.rank() - 1)) return false;
  const bool round = std::has_single_bit(static_cast<std::uint64_t>(width));
  if (width <= 16 && (round || width == 3)) return true;
  return (width <= 16 || round) && product(s.extents).value_or(kLargeJob) >= kLargeJob;
}

/// The range of the lookups of `form` that vary along `along`.
Range lookup_range(const Form& form, const Statement& s, const std::vector<AxisSet>& axes,
                   AxisSet along) {
  Form varying;
  for (const Term& term : form.lookups) {
    if ((axes[term.id] & along) != 0) varying.lookups.push_back(term);
  }
  return range_of(varying, s);
}

bool is_far(const Range& range) {
  return (range.high - range.low).value_or(INT64_MAX) > kNearBytes;
}

FetchPlan plan_fetch(const Form& form, DType dtype, bool loads, const Statement& s,
                     const std::vector<AxisSet>& axes, bool row) {
  if (form.lookups.empty() || s.compacts) return {};
  const int last = s.rank() - 1;
  const Range inner = lookup_range(form, s, axes, axis_bit(last));
  const Int reach = inner.high - inner.low;
  if (reach.value_or(INT64_MAX) > kNearElementBytes) return {Fetch::Type::Elements};
  if (loads && dtype.size == 1 && form.axes.empty() && form.lookups.size() == 1 &&
      form.lookups[0].coefficient.is(1) && reach.value_or(256) < 256 && !reach.is(0)) {
    return {Fetch::Type::Shuffle};
  }
  if (!row) return {};
  if (reach.is(0)) {
    // Each column of a strided row is a table of its own.
    Range picked = lookup_range(form, s, axes, axis_bit(last - 1));
    const bool strided =
        std::abs(form.coefficient(last).value_or(0)) > (picked.high - picked.low).value_or(0);
    if (strided)
      picked = {0, (picked.high - picked.low) * std::min(s.extents[last].value_or(kTile), kTile)};
    return {is_far(picked) ? Fetch::Type::Rows : Fetch::Type::Demand};
  }
  // Worth it if the row's lookups would touch most of the window's cache lines anyway.
  const std::int64_t window = reach.value_or(INT64_MAX);
  const bool dense = window <= kMaxWindow && window <= s.extents[last].value_or(0) * 64;
  if (dense && form.coefficient(last).is(0) && is_far(range_of(form, s))) {
    const std::int64_t step = (window + dtype.size - 1) / s.extents[last].value() + 1;
    return {Fetch::Type::Window, inner.low, step, step <= 16 ? 16 : 64};
  }
  return {};
}

Int estimate_cost(const Statement& s, const Specialisation& plan,
                  const std::vector<AxisSet>& axes) {
  const AxisSet row = plan.has_row ? axis_bit(s.rank() - 1) : 0;
  std::int64_t per_position = plan.has_row ? 2 * kLookupCost : 0;
  std::int64_t per_element = 1;
  const auto add_access = [&](const Form& form, DType dtype, const FetchPlan& fetch) {
    AxisSet varies = 0;
    for (const Term& term : form.lookups) varies |= axes[term.id];
    const bool far = fetch.type == Fetch::Type::Elements || fetch.type == Fetch::Type::Rows;
    per_element += kByteCost * dtype.size;
    if (varies == 0 || fetch.type == Fetch::Type::Shuffle) return;
    ((varies & row) != 0 ? per_element : per_position) += far ? kMissCost : kScatteredCost;
  };
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const Node& node = s.nodes[id];
    if (node.op == Op::Load && (row == 0 || (axes[id] & row) != 0)) {
      add_access(node.form, node.dtype, plan.fetches[id]);
    } else if (node.op == Op::FloorDivide || node.op == Op::Modulo) {
      ((axes[id] & row) != 0 ? per_element : per_position) += 20 * kLookupCost;
    }
  }
  if (s.writes()) add_access(s.destination.form, s.destination.dtype, plan.fetches.back());
  return plan.facts.positions * (plan.facts.width * per_element + per_position);
}

/// Whether every offset of the destination lies a whole number of items from the lowest.
bool on_item_grid(const Access& access) {
  const auto whole = [&](const Term& term) {
    return term.coefficient.value_or(0) % access.dtype.size == 0;  // Formulas come from C order.
  };
  return std::ranges::all_of(access.form.axes, whole) &&
         std::ranges::all_of(access.form.lookups, whole);
}

bool order_matters(const Statement& s) {
  return is_inexact(s.destination.dtype) && s.combine < Combine::Min;
}

std::int64_t right_strategies(const Statement& s, bool row, const Preferences& preferences) {
  if (!scatters(s)) return bit(Strategy::Direct);
  const DType dtype = s.destination.dtype;
  const bool rounds_once = s.reduces() && is_half(dtype) && s.combine < Combine::Min;
  std::int64_t strategies =
      rounds_once ? bit(Strategy::Grouped) : bit(Strategy::Direct) | bit(Strategy::Owned);

  // A complex product has no identity: (1 + 0j) * inf has a NaN in it.
  if (!s.reduces() || preferences.aliased || (preferences.ordered && order_matters(s)) ||
      (is_complex(dtype) && s.combine == Combine::Multiply)) {
    return strategies;
  }
  if (on_item_grid(s.destination)) strategies |= bit(Strategy::Private);
  if (!row || s.destination.form.coefficient(s.rank() - 1).is(dtype.size)) {
    strategies |= bit(Strategy::Hot);
  }
  if (!row && !is_complex(dtype) && s.condition < 0) strategies |= bit(Strategy::Runs);
  return strategies;
}

/// How many of the last position axes leave the destination's offset as it is.
std::size_t axes_with_one_key(const Statement& s, const std::vector<AxisSet>& axes,
                              std::size_t position_axes) {
  AxisSet moves = 0;
  for (const Term& term : s.destination.form.axes) moves |= axis_bit(term.id);
  for (const Term& term : s.destination.form.lookups) moves |= axes[term.id];
  std::size_t first = position_axes;
  while (first > 0 && (moves & axis_bit(static_cast<int>(first) - 1)) == 0) --first;
  return position_axes - first;
}

void describe_destination(const Statement& s, driver::BasicFacts<Int>& facts) {
  const DType dtype = s.destination.dtype;
  const Range range = range_of(s.destination.form, s);
  facts.destination = s.destination.operand;
  facts.item_size = dtype.size;
  facts.accumulator_size = accumulator(dtype).size;
  facts.low = range.low;
  facts.span = range.high - range.low + dtype.size;
  if (!s.reduces()) return;
  const auto bits = to_bits(identity(s.combine, accumulator(dtype)), accumulator(dtype));
  facts.identity_low = bits[0];
  facts.identity_high = bits[1];
}

}  // namespace

Specialisation specialise(const Statement& s, const Preferences& preferences) {
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  Specialisation plan{.has_row = has_row(s)};
  plan.facts.tile = plan.has_row && !preferences.aliased ? tile_width(s, axes) : 0;
  plan.bake_width = plan.has_row && plan.facts.tile.is(0) && bakes_width(s, axes);
  plan.fetches.reserve(s.nodes.size() + 1);
  for (const Node& node : s.nodes) {
    plan.fetches.push_back(plan_fetch(node.form, node.dtype, true, s, axes, plan.has_row));
  }
  plan.fetches.push_back(
      plan_fetch(s.destination.form, s.destination.dtype, false, s, axes, plan.has_row));

  auto& facts = plan.facts;
  const auto position_extents = std::span(s.extents).first(s.rank() - (plan.has_row ? 1 : 0));
  std::size_t independent = 0;
  while (independent < position_extents.size() && !s.repeats(static_cast<int>(independent))) {
    ++independent;
  }
  facts.positions = product(position_extents);
  facts.width = plan.has_row ? s.extents.back() : 1;
  facts.slice = product(position_extents.subspan(independent));
  facts.run = product(position_extents.last(axes_with_one_key(s, axes, position_extents.size())));
  facts.cost = preferences.aliased ? 0 : estimate_cost(s, plan, axes);
  facts.strategies = right_strategies(s, plan.has_row, preferences);
  facts.hint = static_cast<int>(preferences.duplicates);
  facts.exact = order_matters(s) ? 0 : 1;
  if (s.writes()) describe_destination(s, facts);
  return plan;
}

}  // namespace indexjit
