// A small array class that gets all of NumPy's indexing by handing its `operator[]` to indexjit.
#pragma once

#include <indexjit/indexjit.h>

#include <functional>
#include <numeric>

namespace ij = indexjit;

/// The items between one pair of brackets. C++20 allows `operator[]` one argument, so several go in
/// braces: `x[{ij::all, rows}]`.
using Key = std::initializer_list<ij::Expression>;

/// What a subscript gives: part of a tensor, which is read or written only when it is used.
class Selection : public ij::View {
 public:
  explicit Selection(ij::View view) : View(std::move(view)) {}
  Selection(const Selection&) = default;

  // NOLINTNEXTLINE(*-shadowing-base-method): a subscript must stay assignable.
  Selection operator[](const ij::Expression& item) const { return (*this)[{item}]; }
  Selection operator[](Key key) const { return Selection(index(key)); }

  // Assigning writes through to the tensor, even from another selection.
  void operator=(const Selection& values) const { set(values); }
  void operator=(const ij::Expression& values) const { set(values); }
  /// Unlike NumPy's, this accumulates duplicate indices.
  void operator+=(const ij::Expression& values) const { add(values); }
  void operator*=(const ij::Expression& values) const { multiply(values); }
};

/// Owns C-ordered elements, and copies as a value does.
template <ij::NumberType T>
class Tensor {
 public:
  /// Elements that aren't given are zero.
  Tensor(ij::Extents shape, std::vector<T> elements)
      : shape_(std::move(shape)), elements_(std::move(elements)) {
    elements_.resize(std::reduce(shape_.begin(), shape_.end(), std::int64_t{1}, std::multiplies()));
  }
  /// Evaluates a chain of subscripts and arithmetic, in one pass, straight into the new tensor.
  Tensor(const ij::View& view) : Tensor(view.shape(), {}) { view.get(*this, ij::dtype_of<T>); }

  // These let a tensor be an index or a value. Through a const one, nothing can be written.
  operator ij::ArrayRef() { return {elements_.data(), shape_}; }
  operator ij::ArrayRef() const { return {elements_.data(), shape_}; }

  Selection operator[](const ij::Expression& item) { return Selection(ij::at(*this))[item]; }
  Selection operator[](const ij::Expression& item) const { return Selection(ij::at(*this))[item]; }
  Selection operator[](Key key) { return Selection(ij::at(*this))[key]; }
  Selection operator[](Key key) const { return Selection(ij::at(*this))[key]; }

  [[nodiscard]] const ij::Extents& shape() const { return shape_; }
  [[nodiscard]] const std::vector<T>& elements() const { return elements_; }

 private:
  ij::Extents shape_;
  std::vector<T> elements_;
};
