#include "compiler/passes/tangents.h"

#include <algorithm>

#include "compiler/passes/differentiate.h"
#include "compiler/passes/prune.h"

namespace indexjit {
namespace {

/// Removes the arguments from `first` up to `end`, which read as zeros instead.
void drop_arguments(Pipeline& pipeline, int first, int end) {
  for (Pipeline::Stage& stage : pipeline.stages) {
    for (Node& node : stage.nodes) {
      if (node.op == Op::Load && node.operand.value() >= first && node.operand.value() < end)
        node = {.op = Op::Constant, .dtype = node.dtype};
    }
  }
  pipeline.buffers.erase(pipeline.buffers.begin() + first, pipeline.buffers.begin() + end);
  renumber_buffers(pipeline,
                   [&](int buffer) { return buffer < end ? buffer : buffer - (end - first); });
}

}  // namespace

// The backward pass multiplies its upstreams by the transposed Jacobian. Its own backward pass for
// those upstreams therefore multiplies by the Jacobian, whatever they hold.
Pipeline push_tangents(Pipeline forward, std::span<const int> wanted,
                       std::span<const OperandType> tangents, OpenStrides& strides) {
  const auto first = static_cast<int>(std::ranges::find_if(forward.buffers, &Buffer::is_new) -
                                      forward.buffers.begin());
  int end = first;
  std::vector<int> upstreams;
  for (const int result : forward.results) {
    if (result >= 0 && can_have_gradient(forward.buffers[result].type.dtype))
      upstreams.push_back(end);
    ++end;
  }
  Pipeline pipeline = differentiate(differentiate(std::move(forward), wanted, {}, strides),
                                    upstreams, tangents, strides);
  drop_arguments(pipeline, first, end);
  return drop_dead_stores(std::move(pipeline));
}

}  // namespace indexjit
