#include "compiler/passes/costs.h"

#include <algorithm>

#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

// Picoseconds, roughly.
constexpr std::int64_t kByteCost = 12;
constexpr std::int64_t kLookupCost = 100;
constexpr std::int64_t kStridedCost = 200;
constexpr std::int64_t kScatteredCost = 450;
constexpr std::int64_t kMissCost = 1200;
constexpr std::int64_t kHalfCost = 60;
/// Expanded functions, such as `exp`, take about this for each of their constants.
constexpr std::int64_t kTermCost = 30;
constexpr std::int64_t kGroupingCost = 4000;

/// Narrower items take more rounds of shuffles.
std::int64_t transposed_cost(DType dtype) { return kByteCost * (dtype.size + 1); }

bool is_far(const FetchPlan& fetch) {
  return fetch.type == Fetch::Type::Elements || fetch.type == Fetch::Type::Rows;
}

/// For each position. Every look at a key or an index, as in `x[p[i]]`, pays this again.
std::int64_t chain_cost(const Statement& s, const std::vector<AxisSet>& axes,
                        const Specialisation& plan) {
  const int position = std::max(s.rank() - (plan.has_row ? 2 : 1), 0);
  std::vector<bool> needed = destination_nodes(s);
  for (std::size_t id = 0; id < needed.size(); ++id)
    needed[id] = needed[id] || s.nodes[id].op == Op::Lookup;
  needed = with_inputs(s.nodes, std::move(needed));
  std::int64_t cost = 0;
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] && gathers_along(s.nodes, axes, id, position))
      cost += is_far(plan.fetches[id]) ? kMissCost : kScatteredCost;
  }
  return cost;
}

/// Owners take single values in vectors, if those lie in order. Any others they find again by their
/// positions.
std::int64_t scan_cost(const Statement& s, const std::vector<AxisSet>& axes,
                       const cpu::Tuning& tuning, bool has_row) {
  const int position = std::max(s.rank() - (has_row ? 2 : 1), 0);
  const auto varies = [&](const Term& term) { return (axes[term.id] & axis_bit(position)) != 0; };
  const auto lies_in_order = [&](const Node& node) {
    const Int stride = node.form.coefficient(position);
    return node.op != Op::Load || (std::ranges::none_of(node.form.lookups, varies) &&
                                   (stride.is(0) || stride.is(node.dtype.size)));
  };
  const bool by_positions = !has_row && !std::ranges::all_of(s.nodes, lies_in_order);
  const std::int64_t pass = std::max<std::int64_t>(s.extents[position].value_or(INT64_MAX), 1);
  return tuning.scan_cost * (by_positions ? 2 : 1) + tuning.pass_cost / pass;
}

}  // namespace

void estimate_costs(const Statement& s, const std::vector<AxisSet>& axes, const cpu::Tuning& tuning,
                    Specialisation& plan) {
  const AxisSet row = plan.has_row ? axis_bit(s.rank() - 1) : 0;
  const std::int64_t chain = chain_cost(s, axes, plan);
  std::int64_t per_position = plan.has_row ? 2 * kLookupCost + chain : 0;
  std::int64_t per_element = 1;
  const auto add_access = [&](const Form& form, DType dtype, const FetchPlan& fetch) {
    AxisSet varies = 0;
    for (const Term& term : form.lookups) varies |= axes[term.id];
    per_element += kByteCost * dtype.size;
    const Int stride = form.coefficient(s.rank() - 1);
    if (row != 0 && !stride.is(0) && !stride.is(dtype.size))
      per_element += fetch.type == Fetch::Type::Crosswise ? transposed_cost(dtype) : kStridedCost;
    if (varies == 0 || fetch.type == Fetch::Type::Shuffle) return;
    // Each element of such a row has a cache line of its own.
    const Range reach = range_of(form, s);
    if (row != 0 && (varies & row) == 0 && std::abs(stride.value_or(0)) >= cpu::kCacheLine &&
        (reach.high - reach.low).value_or(0) > tuning.core_cache)
      per_element += kMissCost;
    ((varies & row) != 0 ? per_element : per_position) +=
        is_far(fetch) ? kMissCost : kScatteredCost;
  };
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const Node& node = s.nodes[id];
    if (node.op == Op::Constant && node.proven) per_element += kTermCost;
    if (node.op == Op::Load && (row == 0 || (axes[id] & row) != 0)) {
      add_access(node.form, node.dtype, plan.fetches[id]);
    } else {
      ((axes[id] & row) != 0 ? per_element : per_position) += row_of(node.op).cost;
    }
  }
  const std::int64_t twins = plan.facts.twins.value();
  const auto for_keys = [&] { return per_position + (twins > 1 ? twins * per_element : 0); };
  const std::int64_t before = for_keys();
  if (s.writes()) add_access(s.destination.form, s.destination.dtype, plan.fetches.back());
  plan.facts.scatter_cost = for_keys() - before;
  plan.facts.chain_cost = chain;
  plan.facts.scan_cost = scan_cost(s, axes, tuning, plan.has_row) + chain;
  if (s.reduces() && is_half(s.destination.dtype)) {
    per_element += kHalfCost;
    per_position += row_of(s.combine).rounds ? kGroupingCost : 0;
  }
  plan.facts.cost = plan.facts.positions * (plan.facts.width * per_element + per_position);
}

}  // namespace indexjit
