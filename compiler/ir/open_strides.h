// Strides that are variables for a while. An offset into one array can then be turned into the
// offset of the same element in another, such as its gradient, whatever their layouts are.
#pragma once

#include "compiler/ir/binding.h"

namespace indexjit {

class OpenStrides {
 public:
  /// `types` are all the caller's arrays that may be opened. If each of them is C-ordered but for
  /// a common step, one variable serves for each array, and its axes can still be joined.
  /// With `each_axis`, every axis has a variable of its own all the same.
  OpenStrides(std::span<const OperandType> types, bool each_axis);

  /// Makes the strides variables, if the array can have a gradient.
  OperandType open(OperandType type);

  /// A C-ordered array of any type, with open strides.
  OperandType open_dense(DType dtype, const Shape& shape);

  /// `form`, an offset into `from`, as the offset of the same element of `to`. Both are open, and
  /// have one shape.
  static Form moved(Form form, const OperandType& from, const OperandType& to);

  /// Puts the true strides back.
  void close(Pipeline& pipeline);

  /// A further open stride, whose true value is `value`.
  Int variable(Int value);

 private:
  OperandType opened(OperandType type);

  bool flat_;
  int variables_ = 0;
  Binding true_strides_;
};

/// Non-numeric types count, since a float8 tensor can ask for a gradient.
constexpr bool can_have_gradient(DType dtype) {
  return is_inexact(dtype) || (dtype.kind == Kind::Opaque && !is_time(dtype));
}

}  // namespace indexjit
