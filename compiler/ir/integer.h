// Integers that are numbers in a JIT call and may be formulas of named extents in an export.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace indexjit {

struct Formula;

/// Arithmetic wraps, and on numbers it is done at once. Truth values are 0 and 1.
class Int {
 public:
  Int(std::int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Int(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}
  static Int variable(int id, std::string name);

  [[nodiscard]] bool known() const { return !formula_; }
  /// True only if this is known to be `number`.
  [[nodiscard]] bool is(std::int64_t number) const { return known() && value_ == number; }
  [[nodiscard]] std::int64_t value() const { return value_; }
  [[nodiscard]] std::int64_t value_or(std::int64_t other) const { return known() ? value_ : other; }
  [[nodiscard]] const Formula* formula() const { return formula_.get(); }

 private:
  std::int64_t value_ = 0;
  std::shared_ptr<const Formula> formula_;
};

struct Formula {
  /// `FloorDivide` rounds down, and gives 0 for a zero divisor.
  enum class Op : std::uint8_t { Variable, Add, Multiply, FloorDivide, Min, Max, Less, Equal };
  Op op;
  Int left, right;
  int variable = -1;
  std::string name;
};

using Shape = std::vector<Int>;

Int apply(Formula::Op op, const Int& a, const Int& b);

inline Int operator+(const Int& a, const Int& b) {
  if (!a.known() || !b.known()) return apply(Formula::Op::Add, a, b);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a.value()) + b.value());
}
inline Int operator*(const Int& a, const Int& b) {
  if (!a.known() || !b.known()) return apply(Formula::Op::Multiply, a, b);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a.value()) * b.value());
}
inline Int operator-(const Int& a) { return a * -1; }
inline Int operator-(const Int& a, const Int& b) { return a + -b; }
inline Int floor_divide(const Int& a, const Int& b) {
  return apply(Formula::Op::FloorDivide, a, b);
}
inline Int min(const Int& a, const Int& b) { return apply(Formula::Op::Min, a, b); }
inline Int max(const Int& a, const Int& b) { return apply(Formula::Op::Max, a, b); }
inline Int less(const Int& a, const Int& b) { return apply(Formula::Op::Less, a, b); }
inline Int equal(const Int& a, const Int& b) { return apply(Formula::Op::Equal, a, b); }
inline Int select(const Int& truth, const Int& a, const Int& b) { return b + truth * (a - b); }
/// The truth of one of two truths.
inline Int either(const Int& a, const Int& b) {
  return a.is(0) || b.is(1) ? b : b.is(0) || a.is(1) ? a : max(a, b);
}
inline Int abs(const Int& a) { return max(a, -a); }

/// True only if the two are equal whatever the variables are.
bool operator==(const Int& a, const Int& b);

Int product(std::span<const Int> factors);

/// Byte strides of a C-ordered array.
Shape dense_strides(std::span<const Int> shape, std::int64_t item_size);

std::string to_text(const Int& number);
/// As Python prints a tuple.
std::string to_text(const Shape& shape);

}  // namespace indexjit
