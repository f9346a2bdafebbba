#include "compiler/ir/integer.h"

#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/ir/numbers.h"

namespace indexjit {
namespace {

using Operation = Formula::Op;

std::int64_t compute(Operation op, std::int64_t a, std::int64_t b) {
  switch (op) {
    case Operation::Add: return (Int(a) + b).value();
    case Operation::Multiply: return (Int(a) * b).value();
    case Operation::FloorDivide: return floor_quotient(a, b);
    case Operation::Min: return std::min(a, b);
    case Operation::Max: return std::max(a, b);
    case Operation::Less: return a < b ? 1 : 0;
    case Operation::Equal: return a == b ? 1 : 0;
    case Operation::Variable: break;
  }
  internal_error("a variable is not an operation");
}

/// A product as its known part and its other factors, so that their order doesn't matter.
struct Factors {
  Int known = 1;
  std::vector<Int> others;

  void collect(const Int& number) {
    if (number.known()) {
      known = known * number;
    } else if (number.formula()->op == Operation::Multiply) {
      collect(number.formula()->left);
      collect(number.formula()->right);
    } else {
      others.push_back(number);
    }
  }
};

}  // namespace

Int Int::variable(int id, std::string name) {
  return Int(
      std::make_shared<const Formula>(Formula{Operation::Variable, 0, 0, id, std::move(name)}));
}

Int apply(Operation op, const Int& a, const Int& b) {
  if (a.known() && b.known()) return compute(op, a.value(), b.value());
  if (op == Operation::Add && (a.is(0) || b.is(0))) return a.is(0) ? b : a;
  if (op == Operation::Multiply && (a.is(0) || b.is(0))) return 0;
  if (op == Operation::Multiply && (a.is(1) || b.is(1))) return a.is(1) ? b : a;
  if (op == Operation::FloorDivide && b.is(1)) return a;
  if (op == Operation::Equal && a == b) return 1;
  return Int(std::make_shared<const Formula>(Formula{op, a, b, -1, {}}));
}

bool operator==(const Int& a, const Int& b) {
  if (a.known() || b.known()) return a.known() && b.is(a.value());
  const Formula& x = *a.formula();
  const Formula& y = *b.formula();
  if (&x == &y) return true;
  if (x.op != y.op) return false;
  if (x.op != Operation::Multiply)
    return x.variable == y.variable && x.left == y.left && x.right == y.right;
  Factors left;
  Factors right;
  left.collect(a);
  right.collect(b);
  return left.known == right.known && std::is_permutation(left.others.begin(), left.others.end(),
                                                          right.others.begin(), right.others.end());
}

Int product(std::span<const Int> factors) {
  Int result = 1;
  for (const Int& factor : factors) result = result * factor;
  return result;
}

Shape dense_strides(std::span<const Int> shape, std::int64_t item_size) {
  Shape strides(shape.size());
  Int stride = item_size;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return strides;
}

std::string to_text(const Int& number) {
  if (number.known()) return std::to_string(number.value());
  const Formula& f = *number.formula();
  switch (f.op) {
    case Operation::Variable: return f.name;
    case Operation::Add: return text("(", f.left, " + ", f.right, ")");
    case Operation::Multiply: return text(f.left, "*", f.right);
    case Operation::FloorDivide: return text("(", f.left, " // ", f.right, ")");
    case Operation::Min: return text("min(", f.left, ", ", f.right, ")");
    case Operation::Max: return text("max(", f.left, ", ", f.right, ")");
    case Operation::Less: return text("(", f.left, " < ", f.right, ")");
    case Operation::Equal: return text("(", f.left, " == ", f.right, ")");
  }
  return {};
}

std::string to_text(const Shape& shape) {
  return text("(", with_commas(shape), shape.size() == 1 ? ",)" : ")");
}

}  // namespace indexjit
