// Makes one store of a sum and a count by the same labels. It has one more axis, along which it
// takes the two in turn.
#include <algorithm>
#include <utility>

#include "compiler/passes/fuse.h"
#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// With fewer elements for each total, unpacking costs more than the second pass did.
constexpr std::int64_t kMinPackedElements = 2;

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

Form column_of_pairs(int column, DType dtype) {
  return {.constant = column * dtype.size, .axes = {{0, 2 * dtype.size}}};
}

Pipeline::Stage unpacking(const Pipeline& pipeline, int packed, int column, int buffer) {
  const DType dtype = pipeline.buffers[packed].type.dtype;
  const OperandType& type = pipeline.buffers[buffer].type;
  Pipeline::Stage stage{.extents = type.shape};
  NodeList nodes(stage.nodes);
  const int total =
      nodes.load({.operand = packed, .dtype = dtype, .form = column_of_pairs(column, dtype)});
  stage.stores.push_back(
      {.destination = {.operand = buffer, .dtype = type.dtype, .form = identity_form(type)},
       .value = nodes.cast(total, type.dtype)});
  return stage;
}

/// Whether the first of these stages is the only one to use a list of totals, and reads it in
/// order.
bool is_last_reader(const Pipeline& pipeline, std::span<const Pipeline::Stage> stages, int buffer) {
  const Buffer& totals = pipeline.buffers[buffer];
  const Form in_order{.axes = {{0, totals.type.dtype.size}}};
  const auto writes = [&](const Pipeline::Stage& stage) {
    return std::ranges::count(stage.stores, buffer, &Store::buffer) > 0;
  };
  const auto reads_otherwise = [&](const Node& node) {
    return node.op == Op::Load && node.operand.is(buffer) &&
           (node.form != in_order || node.dtype != totals.type.dtype);
  };
  return !stages.empty() && totals.use == Buffer::Use::Scratch && stages[0].checks.empty() &&
         std::ranges::none_of(stages[0].nodes, reads_otherwise) &&
         std::ranges::none_of(stages, writes) &&
         std::ranges::none_of(stages.subspan(1),
                              [&](const auto& later) { return reads(later, buffer); });
}

/// Has the stage load from the pairs. A count stays a float where it is a divisor, or tested for 0.
void read_from_pairs(Pipeline::Stage& stage, int packed, DType dtype, int sums, int counts) {
  std::vector<Node> old = std::exchange(stage.nodes, {});
  NodeList nodes(stage.nodes);
  const auto column = [&](int number) {
    return nodes.load({.operand = packed, .dtype = dtype, .form = column_of_pairs(number, dtype)});
  };
  const auto loads = [&](const Node& node, int buffer) {
    return node.op == Op::Load && node.operand.is(buffer);
  };
  const auto is_zero = [&](int id) { return old[id].op == Op::Constant && old[id].bits[0].is(0); };
  std::vector<int> ids;
  for (Node node : old) {
    if (loads(node, sums) || loads(node, counts)) {
      ids.push_back(nodes.cast(column(loads(node, counts) ? 1 : 0), node.dtype));
    } else if (node.op == Op::Cast && node.dtype == dtype && loads(old[node.a], counts)) {
      ids.push_back(column(1));
    } else if (node.op == Op::Equal && loads(old[node.a], counts) && is_zero(node.b)) {
      const int count = column(1);
      ids.push_back(nodes.apply(Op::Equal, count, nodes.real(0, dtype)));
    } else {
      node.for_each_input([&](int& input) { input = ids[input]; });
      ids.push_back(nodes.add(std::move(node)));
    }
  }
  for (Store& store : stage.stores) store.renumber(ids);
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
    const std::span later = std::span(stages).subspan(at + 2);
    if (is_last_reader(pipeline, later, sum.buffer()) &&
        is_last_reader(pipeline, later, count.buffer())) {
      read_from_pairs(later[0], packed, dtype, sum.buffer(), count.buffer());
      stages[at] = std::move(both);
      stages.erase(stages.begin() + static_cast<std::ptrdiff_t>(at) + 1);
      continue;
    }
    stages[at] = unpacking(pipeline, packed, 0, sum.buffer());
    stages[at + 1] = unpacking(pipeline, packed, 1, count.buffer());
    stages.insert(stages.begin() + static_cast<std::ptrdiff_t>(at), std::move(both));
  }
  return pipeline;
}

}  // namespace indexjit
