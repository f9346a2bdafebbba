// Joins the fold to differentiation, with strides that stay open from the one to the other.
#include "compiler/frontend/fold.h"
#include "compiler/passes/differentiate.h"
#include "compiler/passes/sparse.h"

namespace indexjit {

Pipeline fold_derivative(Source source, std::span<const Derivative> derivatives) {
  std::vector<OperandType> operands = std::move(source.operands);
  const bool sparse = source.sparse_gradients;
  OpenStrides strides(operands, sparse);
  for (OperandType& operand : operands) {
    operand = strides.open(std::move(operand));
    operand.traits.read_only = false;  // No argument is written on the way back.
  }
  // A write to a copy has the gradients of one in place.
  source.copy = source.any_order = false;
  source.out.reset();
  source.open_strides = &strides;
  source.operands.assign(operands.begin(), operands.begin() + derivatives[0].arguments);
  Pipeline pipeline = fold(std::move(source));
  for (const auto& [arguments, wanted] : derivatives) {
    const auto upstreams = std::span(operands).subspan(arguments);
    const std::size_t count = std::min(upstreams.size(), pipeline.results.size());
    pipeline = differentiate(std::move(pipeline), wanted, upstreams.first(count), strides);
  }
  if (sparse) pipeline = list_rows(std::move(pipeline), derivatives.back().wanted);
  strides.close(pipeline);
  return pipeline;
}

}  // namespace indexjit
