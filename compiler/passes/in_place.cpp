#include "compiler/passes/in_place.h"

#include <algorithm>

#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

bool writes(const Pipeline::Stage& stage, int buffer) {
  return std::ranges::count(stage.stores, buffer, &Store::buffer) > 0;
}

bool loads(const Node& node, int buffer) { return node.op == Op::Load && node.operand.is(buffer); }

/// Whether the stage is the only one to write a result, and sets each element once.
bool makes_result(const Pipeline& pipeline, const Pipeline::Stage& stage) {
  const Store& store = stage.stores[0];
  const Buffer& result = pipeline.buffers[store.buffer()];
  const auto writers = std::ranges::count_if(
      pipeline.stages, [&](const Pipeline::Stage& each) { return writes(each, store.buffer()); });
  return stage.stores.size() == 1 && result.use == Buffer::Use::Result && writers == 1 &&
         store.combine == Combine::Set && store.condition < 0 && store.listing == Listing::None &&
         stage.extents == result.type.shape && store.destination.form == identity_form(result.type);
}

/// Whether the first of the stages reads each total only where it writes, and the others not at
/// all.
bool uses_up(const Pipeline& pipeline, std::span<const Pipeline::Stage> stages, int totals) {
  const Access& to = stages[0].stores[0].destination;
  const OperandType& type = pipeline.buffers[to.operand.value()].type;
  const Buffer& buffer = pipeline.buffers[totals];
  const auto reads_elsewhere = [&](const Node& node) {
    return loads(node, totals) &&
           (node.form != identity_form(buffer.type) || node.dtype != buffer.type.dtype);
  };
  const auto in_step = [&](const Int& own, const Int& result) {
    return own * type.dtype.size == result * buffer.type.dtype.size;
  };
  const auto touches = [&](const Pipeline::Stage& later) {
    return reads(later, totals) || writes(later, totals);
  };
  return buffer.use == Buffer::Use::Scratch && buffer.totals && buffer.type.shape == type.shape &&
         std::ranges::equal(buffer.type.strides, type.strides, in_step) &&
         std::ranges::none_of(stages[0].nodes, reads_elsewhere) &&
         std::ranges::none_of(stages.subspan(1), touches);
}

}  // namespace

bool is_evaluated_once(const Node& node) { return node.op != Op::Lookup && !node.can_fail(); }

bool can_keep_in_result(const Pipeline& pipeline, std::size_t at, int totals) {
  const Pipeline::Stage& stage = pipeline.stages[at];
  return makes_result(pipeline, stage) && std::ranges::all_of(stage.nodes, is_evaluated_once) &&
         uses_up(pipeline, std::span(pipeline.stages).subspan(at), totals);
}

void keep_in_result(Pipeline& pipeline, std::size_t at, int totals) {
  const int result = pipeline.stages[at].stores[0].buffer();
  pipeline.buffers[result].zeroed = pipeline.buffers[totals].zeroed;
  pipeline.buffers[result].totals = true;
  renumber_buffers(pipeline, [&](int buffer) { return buffer == totals ? result : buffer; });
}

Pipeline finish_in_place(Pipeline pipeline) {
  for (std::size_t at = 1; at < pipeline.stages.size(); ++at) {
    const Pipeline::Stage& stage = pipeline.stages[at];
    if (!is_large(stage)) continue;
    const auto buffer_of = [](const Node& node) { return static_cast<int>(node.operand.value()); };
    const auto load = std::ranges::find_if(stage.nodes, [&](const Node& node) {
      return node.op == Op::Load && node.dtype == stage.stores[0].destination.dtype &&
             pipeline.buffers[buffer_of(node)].totals &&
             can_keep_in_result(pipeline, at, buffer_of(node));
    });
    if (load != stage.nodes.end()) keep_in_result(pipeline, at, buffer_of(*load));
  }
  return pipeline;
}

}  // namespace indexjit
