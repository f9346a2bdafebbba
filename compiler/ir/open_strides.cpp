#include "compiler/ir/open_strides.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// Far beyond the variables for extents and counts.
constexpr int kFirstVariable = 1 << 24;

/// The stride of the last axis that has one that matters.
Int step_of(const OperandType& type) {
  for (std::size_t axis = type.shape.size(); axis-- > 0;) {
    if (!type.shape[axis].is(1)) return type.strides[axis];
  }
  return type.dtype.size;
}

bool is_flat(const OperandType& type) {
  if (!can_have_gradient(type.dtype)) return true;
  const Shape items = dense_strides(type.shape, 1);
  for (std::size_t axis = 0; axis < items.size(); ++axis) {
    if (!type.shape[axis].is(1) && !(type.strides[axis] == items[axis] * step_of(type)))
      return false;
  }
  return true;
}

}  // namespace

OpenStrides::OpenStrides(std::span<const OperandType> types, bool each_axis)
    : flat_(!each_axis && std::ranges::all_of(types, is_flat)) {}

Int OpenStrides::variable(Int value) {
  Int stride = Int::variable(kFirstVariable + variables_, text("s", variables_));
  ++variables_;
  true_strides_.define(stride, std::move(value));
  return stride;
}

OperandType OpenStrides::open(OperandType type) {
  return can_have_gradient(type.dtype) ? opened(std::move(type)) : type;
}

OperandType OpenStrides::open_dense(DType dtype, const Shape& shape) {
  return opened(dense(dtype, shape));
}

OperandType OpenStrides::opened(OperandType type) {
  if (!flat_) {
    for (Int& stride : type.strides) stride = variable(stride);
    return type;
  }
  const Int step = variable(step_of(type));
  type.strides = dense_strides(type.shape, 1);
  for (Int& stride : type.strides) stride = stride * step;
  return type;
}

Form OpenStrides::moved(Form form, const OperandType& from, const OperandType& to) {
  Binding binding;
  for (std::size_t axis = 0; axis < from.strides.size(); ++axis) {
    const Formula* stride = from.strides[axis].formula();
    if (stride != nullptr && stride->op == Formula::Op::Variable)
      binding.define(from.strides[axis], to.strides[axis]);
  }
  binding.bind(form);
  return form;
}

void OpenStrides::close(Pipeline& pipeline) {
  true_strides_.bind(pipeline.buffers);
  true_strides_.bind(pipeline.stages);
}

}  // namespace indexjit
