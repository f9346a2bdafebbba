// A node with C++'s operators, so that a formula can be written down as it reads.
#pragma once

#include "compiler/ir/node_list.h"

namespace indexjit {

/// Each operator adds a node. A number beside a value becomes a fixed constant of that value's
/// type. Operands are added in an order that C++ leaves open, which changes no result.
struct Wire {
  NodeList* nodes;
  int id;

  [[nodiscard]] DType dtype() const { return nodes->type_of(id); }
  [[nodiscard]] Wire with(int other) const { return {nodes, other}; }
  [[nodiscard]] Wire like(Wire other) const { return other; }
  [[nodiscard]] Wire like(std::integral auto number) const {
    return with(nodes->whole(static_cast<std::int64_t>(number), dtype()));
  }
  [[nodiscard]] Wire like(double number) const { return with(nodes->real(number, dtype())); }

  [[nodiscard]] Wire apply(Op op) const { return with(nodes->apply(op, id)); }
  [[nodiscard]] Wire apply(Op op, auto other) const {
    return with(nodes->apply(op, id, like(other).id));
  }
  [[nodiscard]] Wire as(DType to) const { return with(nodes->cast(id, to)); }
  [[nodiscard]] Wire bits_as(DType to) const { return with(nodes->bitcast(id, to)); }
  /// This value, but `other` where the truth holds.
  [[nodiscard]] Wire unless(Wire truth, auto other) const {
    return with(nodes->select(truth.id, like(other).id, id));
  }

  Wire operator-() const { return apply(Op::Negate); }
  Wire operator!() const { return with(nodes->negation(id)); }
  Wire operator+(auto other) const { return apply(Op::Add, other); }
  Wire operator-(auto other) const { return apply(Op::Subtract, other); }
  Wire operator*(auto other) const { return apply(Op::Multiply, other); }
  Wire operator/(auto other) const { return apply(Op::Divide, other); }
  Wire operator&(auto other) const { return apply(Op::BitAnd, other); }
  Wire operator|(auto other) const { return apply(Op::BitOr, other); }
  Wire operator^(auto other) const { return apply(Op::BitXor, other); }
  Wire operator<<(int count) const { return apply(Op::ShiftLeft, count); }
  Wire operator>>(int count) const { return apply(Op::ShiftRight, count); }
  Wire operator<(auto other) const { return apply(Op::Less, other); }
  Wire operator<=(auto other) const { return apply(Op::LessEqual, other); }
  Wire operator>(auto other) const { return like(other) < *this; }
  Wire operator>=(auto other) const { return like(other) <= *this; }
  [[nodiscard]] Wire is(auto other) const { return apply(Op::Equal, other); }
};

}  // namespace indexjit
