// The two passes that make one store out of several over the same space. The new store has one more
// axis, along which it takes the old ones in turn.
#include <algorithm>
#include <utility>

#include "compiler/passes/fuse.h"
#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// With fewer elements for each total, unpacking costs more than the second pass did.
constexpr std::int64_t kMinPackedElements = 2;
/// Twins are unrolled, and threads can share them only through private copies of the destination.
constexpr std::size_t kMaxTwins = 8;
constexpr std::int64_t kMaxTwinBytes = std::int64_t{4} << 20;

/// Whether the store adds to a new list of zeros, at the place that one label gives.
bool adds_by_label(const Pipeline& pipeline, const Pipeline::Stage& stage) {
  if (stage.stores.size() != 1) return false;
  const Store& store = stage.stores[0];
  const Form& form = store.destination.form;
  const Shape& shape = pipeline.buffers[store.buffer()].type.shape;
  if (store.combine != Combine::Add || store.start != Start::Zero || shape.size() != 1 ||
      form.lookups.size() != 1 || !form.axes.empty() || !form.constant.is(0))
    return false;
  const auto& [label, stride] = form.lookups[0];
  return stride.is(store.destination.dtype.size) && stage.nodes[label].bound == shape[0] &&
         !is_segment_number(stage.nodes, label);
}

bool is_zero_or_one(const std::vector<Node>& nodes, int id) {
  const Node& node = nodes[id];
  if (node.op == Op::Select) return is_zero_or_one(nodes, node.a) && is_zero_or_one(nodes, node.b);
  return node.op == Op::Constant && (node.bits[0].is(0) || node.bits[0].is(1));
}

/// Whether the second stage counts what the first sums, and the sum's type holds any such count.
bool are_sum_and_count(const Pipeline& pipeline, const Pipeline::Stage& sum,
                       const Pipeline::Stage& count) {
  if (!adds_by_label(pipeline, sum) || !adds_by_label(pipeline, count) || !is_large(sum) ||
      !can_join(sum, count))
    return false;
  const DType dtype = sum.stores[0].destination.dtype;
  const std::int64_t elements = product(sum.extents).value_or(std::int64_t{1} << 53);
  const Int& totals = pipeline.buffers[sum.stores[0].buffer()].type.shape[0];
  return (dtype == f64 || (dtype == f32 && elements <= 1 << 24)) &&
         count.stores[0].destination.dtype == i64 &&
         is_zero_or_one(count.nodes, count.stores[0].value) &&
         elements / kMinPackedElements >= totals.value_or(0);
}

/// A select of constants becomes one of the new type, which spares a conversion at each point.
int count_as(NodeList& nodes, int id, DType dtype) {
  const Node node = nodes[id];
  if (node.op != Op::Select) return nodes.cast(id, dtype);
  const int yes = count_as(nodes, node.a, dtype);
  return nodes.select(node.c, yes, count_as(nodes, node.b, dtype));
}

Pipeline::Stage unpacking(const Pipeline& pipeline, int packed, int column, int buffer) {
  const DType dtype = pipeline.buffers[packed].type.dtype;
  const OperandType& type = pipeline.buffers[buffer].type;
  Pipeline::Stage stage{.extents = type.shape};
  NodeList nodes(stage.nodes);
  const Form form{.constant = column * dtype.size, .axes = {{0, 2 * dtype.size}}};
  const int total = nodes.load({.operand = packed, .dtype = dtype, .form = form});
  stage.stores.push_back(
      {.destination = {.operand = buffer, .dtype = type.dtype, .form = identity_form(type)},
       .value = nodes.cast(total, type.dtype)});
  return stage;
}

/// Whether the store scatters single elements, by numbers that are all known.
bool can_be_twin(const Pipeline& pipeline, const Pipeline::Stage& stage, const Store& store) {
  const auto& [operand, dtype, form] = store.destination;
  const auto in_items = [&](const Int& bytes) {
    return bytes.known() && bytes.value() % dtype.size == 0;
  };
  const Int bytes = product(pipeline.buffers[store.buffer()].type.shape) * dtype.size;
  return has_identity(store.combine, dtype) && dtype == accumulator(dtype) && !store.aliased &&
         form.axes.empty() && !form.lookups.empty() && in_items(form.constant) &&
         bytes.value_or(0) > 0 && bytes.value() <= kMaxTwinBytes &&
         std::ranges::all_of(form.lookups, [&](const Term& term) {
           return in_items(term.coefficient) && stage.nodes[term.id].bound.known() &&
                  !is_segment_number(stage.nodes, term.id);
         });
}

bool are_twins(const Store& a, const Store& b) {
  return a.buffer() == b.buffer() && a.combine == b.combine && a.condition == b.condition;
}

/// The stage with one store in place of its own, which are twins.
Pipeline::Stage with_one_store(Pipeline::Stage stage) {
  const std::int64_t size = stage.stores[0].destination.dtype.size;
  const Statement bounds{.nodes = stage.nodes};
  Range reach = range_of(stage.stores[0].destination.form, bounds);
  for (const Store& store : stage.stores) {
    const Range own = range_of(store.destination.form, bounds);
    reach = {min(reach.low, own.low), max(reach.high, own.high)};
  }
  std::vector<int> values;
  std::vector<int> items;
  NodeList nodes(stage.nodes);
  for (const Store& store : stage.stores) {
    Form form = store.destination.form;
    form.constant = floor_divide(form.constant - reach.low, size);
    for (Term& term : form.lookups) term.coefficient = floor_divide(term.coefficient, size);
    items.push_back(nodes.coordinate(std::move(form)));
    values.push_back(store.value);
  }
  stage.stores.resize(1);
  Store& store = stage.stores[0];
  store.twins = true;
  store.value = add_choice_axis(stage, values);
  const int item = nodes.proven_lookup(choice_along_last_axis(stage, items),
                                       floor_divide(reach.high - reach.low, size) + 1);
  store.destination.form = {.constant = reach.low, .lookups = {{item, size}}};
  return stage;
}

/// Moves the first stores, as far as they are twins, into a stage of their own, which gets the
/// checks and requirements.
Pipeline::Stage take_twins(const Pipeline& pipeline, Pipeline::Stage& stage) {
  const auto is_twin = [&](const Store& store) {
    return can_be_twin(pipeline, stage, store) && are_twins(stage.stores[0], store);
  };
  const auto most = stage.stores.begin() + std::min(stage.stores.size(), kMaxTwins);
  const auto end =
      std::max(std::find_if_not(stage.stores.begin(), most, is_twin), stage.stores.begin() + 1);
  Pipeline::Stage own{.extents = stage.extents,
                      .nodes = stage.nodes,
                      .stores = {stage.stores.begin(), end},
                      .checks = std::exchange(stage.checks, {}),
                      .requirements = std::exchange(stage.requirements, {})};
  stage.stores.erase(stage.stores.begin(), end);
  forget_checks(stage.nodes);
  if (own.stores.size() == 1) return own;
  share_nodes(own);
  find_checks_within(own);
  return with_one_store(std::move(own));
}

}  // namespace

Pipeline pack_counts(Pipeline pipeline) {
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  for (std::size_t at = 0; at + 1 < stages.size(); ++at) {
    if (!are_sum_and_count(pipeline, stages[at], stages[at + 1])) continue;
    Pipeline::Stage both = joined(stages[at], stages[at + 1]);
    const Store sum = both.stores[0];
    const Store count = both.stores[1];
    const int label = sum.destination.form.lookups[0].id;
    if (label != count.destination.form.lookups[0].id || sum.condition != count.condition) continue;

    const DType dtype = sum.destination.dtype;
    const int packed = pipeline.add({.type = dense(dtype, {both.nodes[label].bound, 2}),
                                     .use = Buffer::Use::Scratch,
                                     .purpose = "pairs",
                                     .totals = true});
    NodeList nodes(both.nodes);
    const int axis = static_cast<int>(both.extents.size());
    const int value =
        add_choice_axis(both, std::array{sum.value, count_as(nodes, count.value, dtype)});
    const Form form{.axes = {{axis, dtype.size}}, .lookups = {{label, 2 * dtype.size}}};
    both.stores = {{.combine = Combine::Add,
                    .destination = {.operand = packed, .dtype = dtype, .form = form},
                    .value = value,
                    .condition = sum.condition,
                    .start = Start::Zero,
                    .started_bytes = 2 * sum.started_bytes}};
    stages[at] = unpacking(pipeline, packed, 0, sum.buffer());
    stages[at + 1] = unpacking(pipeline, packed, 1, count.buffer());
    stages.insert(stages.begin() + static_cast<std::ptrdiff_t>(at), std::move(both));
  }
  return pipeline;
}

Pipeline merge_twins(Pipeline pipeline) {
  std::vector<Pipeline::Stage> stages = std::exchange(pipeline.stages, {});
  for (std::size_t at = 0; at < stages.size(); ++at) {
    Pipeline::Stage stage = std::move(stages[at]);
    const auto is_candidate = [&](const Pipeline::Stage& each) {
      return std::ranges::any_of(
          each.stores, [&](const Store& store) { return can_be_twin(pipeline, each, store); });
    };
    if (!is_large(stage) || !is_candidate(stage)) {
      pipeline.stages.push_back(std::move(stage));
      continue;
    }
    while (at + 1 < stages.size() && stage.stores.size() < kMaxTwins &&
           stages[at + 1].stores[0].buffer() == stage.stores.back().buffer() &&
           can_join(stage, stages[at + 1]))
      stage = joined(std::move(stage), std::move(stages[++at]));
    if (stage.stores.size() > 1) share_nodes(stage);
    while (!stage.stores.empty()) pipeline.stages.push_back(take_twins(pipeline, stage));
  }
  return pipeline;
}

}  // namespace indexjit
