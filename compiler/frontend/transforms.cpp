// Joins the fold to the passes that transform a pipeline, with strides that stay open throughout.
#include "compiler/frontend/fold.h"
#include "compiler/ir/error.h"
#include "compiler/passes/batch.h"
#include "compiler/passes/differentiate.h"
#include "compiler/passes/sparse.h"
#include "compiler/passes/tangents.h"

namespace indexjit {
namespace {

/// The operands' types as each pipeline sees them: without the axes of the batches still to come.
class Operands {
 public:
  Operands(std::vector<OperandType> types, std::span<const Transform> transforms)
      : types_(std::move(types)), hidden_(types_.size()) {
    for (const Transform& transform : transforms) {
      for (const int slot : transform.wanted) {
        if (transform.kind == Transform::Kind::Batch &&
            ++hidden_[slot] > std::ssize(types_[slot].shape))
          fail(ErrorKind::Value, "a batched argument has no axis for the batch");
      }
    }
  }

  [[nodiscard]] std::size_t size() const { return types_.size(); }

  [[nodiscard]] std::vector<OperandType> range(std::size_t first, std::size_t count) const {
    std::vector<OperandType> seen;
    for (std::size_t slot = first; slot < std::min(first + count, size()); ++slot) {
      OperandType& type = seen.emplace_back(types_[slot]);
      type.shape.erase(type.shape.begin(), type.shape.begin() + hidden_[slot]);
      type.strides.erase(type.strides.begin(), type.strides.begin() + hidden_[slot]);
    }
    return seen;
  }

  /// The next of the operand's hidden axes.
  BatchAxis reveal(int slot) {
    const int axis = --hidden_[slot];
    return {
        .buffer = slot, .extent = types_[slot].shape[axis], .stride = types_[slot].strides[axis]};
  }

 private:
  std::vector<OperandType> types_;
  std::vector<int> hidden_;
};

/// Replaces each derivative that is absent, or is an argument, by a new array. `primals` are the
/// types of what they are derivatives of.
void complete_results(Pipeline& pipeline, std::span<const OperandType> primals, int origin,
                      OpenStrides& strides) {
  for (std::size_t at = 0; at < primals.size(); ++at) {
    const int given = pipeline.results[at];
    if (given >= 0 && pipeline.buffers[given].is_new()) continue;
    const int own =
        pipeline.add({.type = strides.open_dense(native(primals[at].dtype), primals[at].shape),
                      .use = Buffer::Use::Result,
                      .origin = origin});
    pipeline.stages.push_back(given < 0 ? fill_stage(pipeline, own, {})
                                        : copy_stage(pipeline, given, own));
    pipeline.results[at] = own;
  }
}

/// The types of what the transform gives the derivatives of.
std::vector<OperandType> primal_types(const Pipeline& pipeline, const Transform& transform) {
  const bool backward = transform.kind == Transform::Kind::Gradient;
  std::vector<OperandType> types;
  for (const int buffer : backward ? transform.wanted : pipeline.results) {
    if (buffer >= 0 && (backward || can_have_gradient(pipeline.buffers[buffer].type.dtype)))
      types.push_back(pipeline.buffers[buffer].type);
  }
  return types;
}

}  // namespace

Pipeline fold_transformed(Source source, std::span<const Transform> transforms) {
  const bool sparse = source.sparse_gradients;
  const bool all_results = source.all_results;
  const bool checks_again = source.checks_again;
  const bool batches = std::ranges::count(transforms, Transform::Kind::Batch, &Transform::kind) > 0;
  const bool derives = differentiates(transforms);
  OpenStrides strides(source.operands, sparse || batches);
  for (OperandType& operand : source.operands) operand = strides.open(std::move(operand));
  Operands operands(std::move(source.operands), transforms);
  source.copy = source.copy && !derives;  // A write to a copy has the gradients of one in place.
  source.any_order = false;
  source.out.reset();
  source.open_strides = &strides;
  source.operands = operands.range(0, transforms[0].arguments);
  Pipeline pipeline = fold(std::move(source));

  for (const Transform& transform : transforms) {
    const auto& [kind, arguments, wanted] = transform;
    if (kind == Transform::Kind::Batch) {
      std::vector<BatchAxis> axes;
      for (const int slot : wanted) axes.push_back(operands.reveal(slot));
      pipeline = batch(std::move(pipeline), axes, strides);
      continue;
    }
    for (Pipeline::Stage& stage : pipeline.stages) {
      if (!checks_again) stage.checks.clear();
    }
    const std::vector<OperandType> primals =
        all_results ? primal_types(pipeline, transform) : std::vector<OperandType>{};
    const std::size_t needed =
        kind == Transform::Kind::Gradient ? pipeline.results.size() : wanted.size();
    const std::vector<OperandType> own = operands.range(arguments, needed);
    if (!own.empty() && own.size() != needed)
      fail(ErrorKind::Value, "the derivative takes ", needed, " further arrays, but got ",
           own.size());
    pipeline = kind == Transform::Kind::Gradient
                   ? differentiate(std::move(pipeline), wanted, own, strides)
                   : push_tangents(std::move(pipeline), wanted, own, strides);
    if (all_results) complete_results(pipeline, primals, arguments, strides);
  }
  if (sparse) pipeline = list_rows(std::move(pipeline), transforms.back().wanted);
  strides.close(pipeline);
  return pipeline;
}

}  // namespace indexjit
