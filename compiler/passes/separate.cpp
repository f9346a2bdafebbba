#include "compiler/passes/separate.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/in_place.h"

namespace indexjit {
namespace {

/// The nodes to evaluate first: each value that depends on an overlapping load, and the outermost
/// such loads in an index or a mask.
std::vector<bool> choose_nodes(const Pipeline::Stage& stage, std::span<const int> overlapping) {
  const std::vector<Node>& nodes = stage.nodes;
  const auto overlaps = [&](const Node& node) {
    return node.op == Op::Load &&
           std::ranges::find(overlapping, node.operand.value()) != overlapping.end();
  };
  std::vector<bool> tainted(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    tainted[id] = overlaps(nodes[id]);
    nodes[id].for_each_input([&](int input) { tainted[id] = tainted[id] || tainted[input]; });
  }
  std::vector<bool> chosen(nodes.size());
  std::vector<bool> needed(nodes.size());
  for (const Store& store : stage.stores) {
    chosen[store.value] = tainted[store.value];
    if (store.condition >= 0) needed[store.condition] = true;
    for (const Term& term : store.destination.form.lookups) needed[term.id] = true;
  }
  const std::vector<bool> voids = voidable(nodes);
  for (std::size_t id = nodes.size(); id-- > 0;) {
    if (!needed[id]) continue;
    if (nodes[id].op == Op::Segment) {  // Its offsets are a grouping's own.
      needed[nodes[id].a] = true;
      continue;
    }
    chosen[id] = chosen[id] || overlaps(nodes[id]);
    nodes[id].for_each_input(
        [&](int input) { needed[input] = needed[input] || !overlaps(nodes[id]) || voids[input]; });
  }
  return chosen;
}

/// A stage that stores a node over the axes along which it varies, in a new buffer.
Pipeline::Stage evaluation(Pipeline& pipeline, const Pipeline::Stage& stage, int id, AxisSet axes,
                           bool can_be_void) {
  Pipeline::Stage own{.extents = stage.extents, .nodes = stage.nodes};
  for (int axis = 0; axis < std::ssize(own.extents); ++axis) {
    if ((axes & axis_bit(axis)) == 0) own.extents[axis] = 1;
  }
  // An empty stage looks at no index, so nothing has checked them.
  if (own.extents.empty()) own.extents = {1};
  if (!(own.extents == stage.extents)) {
    own.extents[0] = own.extents[0] * less(0, product(stage.extents));
  }
  const OperandType type = dense(native(stage.nodes[id].dtype), own.extents);
  const int buffer = pipeline.add({.type = type, .use = Buffer::Use::Scratch, .purpose = "values"});
  NodeList nodes(own.nodes);
  own.stores.push_back(
      {.destination = {.operand = buffer, .dtype = type.dtype, .form = identity_form(type)},
       .value = can_be_void ? nodes.apply(Op::Fill, id, nodes.constant({}, type.dtype)) : id});
  return own;
}

/// Makes the stage load what `evaluations`, to which this adds, have stored.
void read_first(Pipeline& pipeline, Pipeline::Stage& stage, std::span<const int> overlapping,
                std::vector<Pipeline::Stage>& evaluations) {
  const std::vector<bool> chosen = choose_nodes(stage, overlapping);
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  const std::vector<bool> voids = voidable(stage.nodes);
  forget_checks(stage.nodes);

  std::vector<Node> rewritten;
  NodeList nodes(rewritten);
  std::vector<int> ids(chosen.size());
  for (int id = 0; id < std::ssize(chosen); ++id) {
    Node node = stage.nodes[id];
    if (!chosen[id]) {
      node.for_each_input([&](int& input) { input = ids[input]; });
      ids[id] = nodes.add(std::move(node));
      continue;
    }
    evaluations.push_back(evaluation(pipeline, stage, id, axes[id], voids[id]));
    Access stored = evaluations.back().stores[0].destination;
    std::erase_if(stored.form.axes,
                  [&](const Term& term) { return (axes[id] & axis_bit(term.id)) == 0; });
    ids[id] = nodes.add(
        {.op = Op::Load, .dtype = stored.dtype, .operand = stored.operand, .form = stored.form});
    for (const Term& term : node.form.lookups) {
      if (voids[term.id]) ids[id] = nodes.apply(Op::Guard, ids[id], ids[term.id]);
    }
  }
  stage.nodes = std::move(rewritten);
  for (Store& store : stage.stores) store.renumber(ids);
}

}  // namespace

bool read_in_place(Pipeline& pipeline, int buffer) {
  Pipeline::Stage& stage = pipeline.stages.back();
  const Store& store = stage.stores[0];
  const Access& to = store.destination;
  const auto writes = [&](const Pipeline::Stage& each) { return writes_to_caller(pipeline, each); };
  if (!writes(stage) || std::ranges::count_if(pipeline.stages, writes) > 1 ||
      stage.stores.size() > 1 || store.aliased || store.count >= 0 ||
      store.listing != Listing::None)
    return false;
  for (int axis = 0; axis < std::ssize(stage.extents); ++axis) {
    if (to.form.coefficient(axis).value_or(0) == 0 && !stage.extents[axis].is(1)) return false;
  }
  const auto loads = [&](const Node& node) {
    return node.op == Op::Load && node.operand.is(buffer);
  };
  const auto stays = [&](const Node& node) {
    return is_evaluated_once(node) &&
           (!loads(node) || (node.form == to.form && node.dtype.size == to.dtype.size));
  };
  if (!std::ranges::all_of(stage.nodes, stays)) return false;
  for (Node& node : stage.nodes) node.operand = loads(node) ? to.operand : node.operand;
  return true;
}

Pipeline separate(Pipeline pipeline, std::span<const int> overlapping) {
  std::vector<Pipeline::Stage> evaluations;
  std::vector<Check> checks;
  std::vector<Requirement> requirements;
  for (Pipeline::Stage& stage : pipeline.stages) {
    if (!writes_to_caller(pipeline, stage)) continue;
    read_first(pipeline, stage, overlapping, evaluations);
    // The checks and requirements go ahead too.
    std::ranges::move(std::exchange(stage.checks, {}), std::back_inserter(checks));
    std::ranges::move(std::exchange(stage.requirements, {}), std::back_inserter(requirements));
  }
  for (Check& check : checks) check.within = check.covered = false;
  const auto first_write = std::ranges::find_if(pipeline.stages, [&](const Pipeline::Stage& stage) {
    return writes_to_caller(pipeline, stage);
  });
  Pipeline::Stage& first = *pipeline.stages.insert(
      first_write, std::move_iterator(evaluations.begin()), std::move_iterator(evaluations.end()));
  first.checks = std::move(checks);
  first.requirements = std::move(requirements);
  return pipeline;
}

}  // namespace indexjit
