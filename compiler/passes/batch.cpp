#include "compiler/passes/batch.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// For each buffer, whether it has the batch's axis.
using Batched = std::vector<bool>;

bool loads_any(const std::vector<Node>& nodes, const Batched& batched) {
  return std::ranges::any_of(nodes, [&](const Node& node) {
    return node.op == Op::Load && batched[node.operand.value()];
  });
}

bool stores_any(const Pipeline::Stage& stage, const Batched& batched) {
  return std::ranges::any_of(stage.stores,
                             [&](const Store& store) { return batched[store.buffer()]; });
}

/// A buffer that gains the axis passes it to the stages that fill it, and those may be earlier.
void spread(const Pipeline& pipeline, Batched& batched) {
  for (Batched before; before != batched;) {
    before = batched;
    for (const Pipeline::Stage& stage : pipeline.stages) {
      if (!loads_any(stage.nodes, batched) && !stores_any(stage, batched)) continue;
      for (const Store& store : stage.stores) {
        if (store.count >= 0 || store.measures || store.listing != Listing::None)
          throw Unbatchable();
        if (!pipeline.buffers[store.buffer()].is_new() && !batched[store.buffer()])
          fail(ErrorKind::Value, "an array that a batch writes to must have the batch's axis");
        batched[store.buffer()] = true;
      }
    }
  }
}

class Widening {
 public:
  Widening(const Pipeline& pipeline, const Batched& batched, Int extent)
      : pipeline_(pipeline), batched_(batched), extent_(std::move(extent)) {}

  void widen(Shape& extents, std::vector<Node>& nodes) const {
    extents.insert(extents.begin(), extent_);
    for (Node& node : nodes) {
      if (node.op == Op::Segment && batched_[nodes[node.b].operand.value()]) throw Unbatchable();
      widen(node.form, node.op == Op::Load ? node.operand.value() : -1);
    }
  }

  /// `form` is an offset into `buffer`, unless that is -1.
  void widen(Form& form, std::int64_t buffer) const {
    for (Term& term : form.axes) ++term.id;
    if (buffer >= 0 && batched_[buffer] && !extent_.is(1))
      add_term(form.axes, 0, pipeline_.buffers[buffer].type.strides[0]);
  }

 private:
  const Pipeline& pipeline_;
  const Batched& batched_;
  Int extent_;
};

}  // namespace

Pipeline batch(Pipeline pipeline, std::span<const BatchAxis> axes, OpenStrides& strides) {
  const Int extent = axes[0].extent;
  Batched batched(pipeline.buffers.size());
  for (const BatchAxis& axis : axes) {
    if (equal(axis.extent, extent).is(0))
      fail(ErrorKind::Value, "the batch has both ", extent, " and ", axis.extent, " members");
    OperandType& type = pipeline.buffers[axis.buffer].type;
    type.shape.insert(type.shape.begin(), extent);
    type.strides.insert(type.strides.begin(), axis.stride);
    batched[axis.buffer] = true;
  }
  for (const int result : pipeline.results)
    batched[result] = batched[result] || pipeline.buffers[result].is_new();
  spread(pipeline, batched);

  for (std::size_t buffer = 0; buffer < batched.size(); ++buffer) {
    if (!batched[buffer] || !pipeline.buffers[buffer].is_new()) continue;
    OperandType& type = pipeline.buffers[buffer].type;
    type.shape.insert(type.shape.begin(), extent);
    type.strides.insert(type.strides.begin(),
                        strides.variable(dense(type.dtype, type.shape).strides[0]));
  }
  const Widening widening(pipeline, batched, extent);
  for (Pipeline::Stage& stage : pipeline.stages) {
    for (Check& check : stage.checks) {
      if (!loads_any(check.statement.nodes, batched)) continue;
      widening.widen(check.statement.extents, check.statement.nodes);
      ++check.rank;
    }
    if (!stores_any(stage, batched)) continue;
    widening.widen(stage.extents, stage.nodes);
    for (Store& store : stage.stores) widening.widen(store.destination.form, store.buffer());
  }
  return pipeline;
}

}  // namespace indexjit
