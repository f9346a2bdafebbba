#include "compiler/passes/hoist.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

namespace indexjit {
namespace {

/// With fewer points, or fewer uses of each index, the further stage costs more than it saves.
constexpr std::int64_t kMinPoints = 1 << 12;
constexpr std::int64_t kMinUses = 6;

using Stage = Pipeline::Stage;

bool is_plain(const Stage& stage) {
  const Store& store = stage.stores[0];
  return stage.stores.size() == 1 && store.condition < 0 && store.count < 0 && !store.aliased &&
         !store.twins && store.listing == Listing::None &&
         product(stage.extents).value_or(0) >= kMinPoints &&
         std::ranges::count(voidable(stage.nodes), true) == 0 &&
         std::ranges::count(stage.nodes, Op::Segment, &Node::op) == 0;
}

/// The nodes that a form's lookups need. An index into an axis of one element is in no form, but
/// counts too if it varies as those do.
std::vector<bool> index_nodes(const Stage& stage, const Form& form) {
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  std::vector<bool> wanted(stage.nodes.size());
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    const Node& node = stage.nodes[id];
    wanted[id] = node.op == Op::Lookup && node.bound.is(1) && axes[id] == axes[form.lookups[0].id];
  }
  for (const Term& term : form.lookups) wanted[term.id] = true;
  return with_inputs(stage.nodes, std::move(wanted));
}

/// The one access that has lookups and is no part of an index. Null if there are more, or none.
Form* only_table(Stage& stage) {
  std::vector<bool> in_index(stage.nodes.size());
  for (std::size_t id = 0; id < in_index.size(); ++id)
    in_index[id] = stage.nodes[id].op == Op::Lookup;
  in_index = with_inputs(stage.nodes, std::move(in_index));
  std::vector<Form*> tables;
  Form& written = stage.stores[0].destination.form;
  if (!written.lookups.empty()) tables.push_back(&written);
  for (std::size_t id = 0; id < in_index.size(); ++id) {
    Form& form = stage.nodes[id].form;
    if (!in_index[id] && !form.lookups.empty()) tables.push_back(&form);
  }
  return tables.size() == 1 ? tables[0] : nullptr;
}

/// The axes along which the form's lookups vary, if each varies along all of them, and if they are
/// the innermost, both of the stage and in the table. Otherwise none.
AxisSet shared_axes(const Stage& stage, const Form& form) {
  AxisSet long_axes = 0;
  for (int axis = 0; axis < std::ssize(stage.extents); ++axis)
    long_axes |= stage.extents[axis].is(1) ? 0 : axis_bit(axis);
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  const AxisSet own = axes[form.lookups[0].id] & long_axes;
  std::int64_t finest = INT64_MAX;
  for (const Term& term : form.lookups) {
    const bool known = term.coefficient.known() && stage.nodes[term.id].bound.value_or(0) > 0;
    if (!known || (axes[term.id] & long_axes) != own) return 0;
    finest = std::min(finest, std::abs(term.coefficient.value()));
  }
  const AxisSet others = long_axes & ~own;
  const auto lies_outside = [&](const Term& term) {
    return (others & axis_bit(term.id)) == 0 || std::abs(term.coefficient.value_or(0)) > finest;
  };
  const bool innermost = std::countr_zero(own) >= static_cast<int>(std::bit_width(others));
  return innermost && std::ranges::all_of(form.axes, lies_outside) ? own : 0;
}

/// Whether the index takes more than one load and one check, and has all of the stage's checks.
bool is_worth_hoisting(const Stage& stage, const std::vector<bool>& index) {
  int steps = 0;
  for (std::size_t id = 0; id < index.size(); ++id) {
    const Node& node = stage.nodes[id];
    if (!index[id] && node.check >= 0) return false;
    if (!index[id]) continue;
    if (node.op == Op::Coordinate) return false;  // Ramps are read as vectors.
    if (node.op == Op::Lookup) ++steps;
    if (row_of(node.op).divides || (node.op == Op::Lookup && node.mode == Mode::Wrap)) ++steps;
  }
  return steps > 1;
}

/// The stage to put in front of `stage`, which this changes to match.
std::optional<Stage> hoist(Pipeline& pipeline, Stage& stage) {
  Form* table = is_plain(stage) ? only_table(stage) : nullptr;
  const AxisSet along = table != nullptr ? shared_axes(stage, *table) : 0;
  if (along == 0 || !is_worth_hoisting(stage, index_nodes(stage, *table))) return {};
  Store& store = stage.stores[0];
  // Several axes of the list would be joined into one, which may change how a sum is cut.
  if (std::popcount(along) > 1 && order_matters(store.combine, store.destination.dtype)) return {};
  Stage front{.extents = stage.extents, .nodes = stage.nodes};
  for (int axis = 0; axis < std::ssize(front.extents); ++axis) {
    if ((along & axis_bit(axis)) == 0) front.extents[axis] = 1;
  }
  if (product(stage.extents).value() / product(front.extents).value() < kMinUses) return {};

  // The joined index counts units from the lowest offset on.
  Form joined{.lookups = table->lookups};
  const auto [low, high] = range_of(joined, stage.extents, stage.nodes);
  std::int64_t unit = 0;
  for (const Term& term : joined.lookups) unit = std::gcd(unit, term.coefficient.value());
  for (Term& term : joined.lookups) term.coefficient = term.coefficient.value() / unit;
  joined.constant = -low.value() / unit;
  const std::int64_t bound = (high - low).value() / unit + 1;

  const OperandType type = dense(bound <= INT32_MAX ? i32 : i64, front.extents);
  Access list{
      .operand = pipeline.add({.type = type, .use = Buffer::Use::Scratch, .purpose = "indices"}),
      .dtype = type.dtype,
      .form = identity_form(type)};
  std::erase_if(list.form.axes, [&](const Term& term) { return (along & axis_bit(term.id)) == 0; });
  NodeList first(front.nodes);
  front.stores.push_back(
      {.destination = list, .value = first.cast(first.coordinate(std::move(joined)), type.dtype)});
  front.checks = std::exchange(stage.checks, {});
  front.requirements = std::exchange(stage.requirements, {});

  // Inputs come before their users, so the new nodes go first.
  std::vector<Node> rewritten;
  NodeList nodes(rewritten);
  const int lookup = nodes.proven_lookup(nodes.cast(nodes.load(std::move(list)), i64), bound);
  std::vector<int> ids(stage.nodes.size());
  std::iota(ids.begin(), ids.end(), static_cast<int>(rewritten.size()));
  table->lookups.clear();
  store.renumber(ids);
  for (Node& node : stage.nodes) node.for_each_input([&](int& input) { input = ids[input]; });
  table->constant = table->constant + low;
  table->lookups = {{lookup, unit}};
  stage.nodes.insert(stage.nodes.begin(), rewritten.begin(), rewritten.end());
  forget_checks(stage.nodes);
  return front;
}

}  // namespace

Pipeline hoist_indices(Pipeline pipeline) {
  for (auto stage = pipeline.stages.begin(); stage != pipeline.stages.end(); ++stage) {
    if (auto front = hoist(pipeline, *stage))
      stage = pipeline.stages.insert(stage, std::move(*front)) + 1;
    // A later stage in front would read its indices after they may have been written over.
    if (writes_to_caller(pipeline, *stage)) break;
  }
  return pipeline;
}

}  // namespace indexjit
