// Reads a caller's offsets where they are, in place of the copy that the fold made of them. Another
// thread may then change them after their check, which every reader of offsets must bear anyway.
#include <algorithm>

#include "compiler/passes/fuse.h"

namespace indexjit {
namespace {

bool is_offsets(const Pipeline& pipeline, int buffer) {
  const auto holds = [&](const Pipeline::Stage& stage) {
    return std::ranges::any_of(stage.nodes, [&](const Node& node) {
      return node.op == Op::Segment && stage.nodes[node.b].operand.is(buffer);
    });
  };
  const auto writes = [&](const Pipeline::Stage& stage) {
    return std::ranges::count(stage.stores, buffer, &Store::buffer) > 0;
  };
  return pipeline.buffers[buffer].use == Buffer::Use::Scratch &&
         std::ranges::any_of(pipeline.stages, holds) &&
         std::ranges::count_if(pipeline.stages, writes) == 1;
}

/// The load that a stage only copies to offsets, if it is of neighbouring int32s or int64s.
const Node* copied_offsets(const Pipeline& pipeline, const Pipeline::Stage& stage) {
  const Store& store = stage.stores[0];
  if (stage.stores.size() != 1 || stage.extents.size() != 1 || !stage.checks.empty() ||
      store.combine != Combine::Set || store.condition >= 0 || store.destination.dtype != i64)
    return nullptr;
  const Node& value = stage.nodes[store.value];
  const Node& load = value.op == Op::Cast ? stage.nodes[value.a] : value;
  const bool plain = load.op == Op::Load && (load.dtype == i64 || load.dtype == i32) &&
                     !pipeline.buffers[load.operand.value()].is_new() &&
                     load.form.lookups.empty() && load.form.coefficient(0).is(load.dtype.size);
  return plain && is_offsets(pipeline, store.buffer()) ? &load : nullptr;
}

/// Returns each node's new id.
std::vector<int> redirect(std::vector<Node>& old, int buffer, const Node& source) {
  const auto scaled = [&](const Int& bytes) {
    return source.dtype == i64 ? bytes : floor_divide(bytes, 2);
  };
  std::vector<Node> rewritten;
  NodeList nodes(rewritten);
  std::vector<int> ids;
  for (Node& node : old) {
    node.for_each_input([&](int& input) { input = ids[input]; });
    if (node.op == Op::Segment && nodes[node.b].op == Op::Cast) node.b = nodes[node.b].a;
    if (node.op != Op::Load || !node.operand.is(buffer)) {
      ids.push_back(nodes.add(std::move(node)));
      continue;
    }
    Form form = std::move(node.form);
    form.constant = scaled(form.constant) + source.form.constant;
    for (Term& term : form.axes) term.coefficient = scaled(term.coefficient);
    for (Term& term : form.lookups) term.coefficient = scaled(term.coefficient);
    ids.push_back(nodes.cast(
        nodes.load({.operand = source.operand, .dtype = source.dtype, .form = std::move(form)}),
        i64));
  }
  old = std::move(rewritten);
  return ids;
}

}  // namespace

Pipeline forward_offsets(Pipeline pipeline) {
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  // A write could be to those very offsets.
  if (std::ranges::any_of(stages,
                          [&](const auto& stage) { return writes_to_caller(pipeline, stage); }))
    return pipeline;
  for (std::size_t at = 0; at + 1 < stages.size();) {
    const Node* source = copied_offsets(pipeline, stages[at]);
    if (source == nullptr) {
      ++at;
      continue;
    }
    const int buffer = stages[at].stores[0].buffer();
    for (Pipeline::Stage& stage : std::span(stages).subspan(at + 1)) {
      const std::vector<int> ids = redirect(stage.nodes, buffer, *source);
      for (Store& store : stage.stores) store.renumber(ids);
      for (Check& check : stage.checks) redirect(check.statement.nodes, buffer, *source);
    }
    stages[at + 1].require_first(stages[at].requirements);
    stages.erase(stages.begin() + static_cast<std::ptrdiff_t>(at));
  }
  return pipeline;
}

}  // namespace indexjit
