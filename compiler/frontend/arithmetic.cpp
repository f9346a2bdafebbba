// Folds `+ - * / // %` and negation.
#include <bit>

#include "compiler/frontend/lazy.h"
#include "compiler/frontend/promotion.h"

namespace indexjit {
namespace {

bool divides_whole(Op op) { return op == Op::FloorDivide || op == Op::Modulo; }

Promotable promotable(const Item& item, bool torch) {
  if (const auto* literal = std::get_if<Literal>(&item)) {
    return {literal->default_dtype(), Strength::Weak};
  }
  const auto* lazy = std::get_if<Lazy>(&item);
  if (lazy == nullptr) fail(ErrorKind::Type, "arithmetic needs arrays or numbers");
  if (lazy->dtype().kind == Kind::Opaque) {
    fail(ErrorKind::Type, "arithmetic is not defined on ", lazy->dtype());
  }
  if (torch && lazy->scalar) return {lazy->dtype(), Strength::Weak};
  return {native(lazy->dtype()), lazy->rank() == 0 ? Strength::ZeroRank : Strength::Array};
}

DType result_type(Op op, Promotable a, Promotable b, bool torch, bool in_index) {
  const bool whole = !is_inexact(a.dtype) && !is_inexact(b.dtype);
  if (divides_whole(op) && !whole) {
    fail(ErrorKind::Type, "// and % need integers, but got ", a.dtype, " and ", b.dtype);
  }
  if (op == Op::Divide && whole) return torch ? f32 : f64;
  if (a.dtype == boolean && b.dtype == boolean) {
    if (op == Op::Subtract || op == Op::Negate) fail(ErrorKind::Type, "- is not defined on bool");
    return divides_whole(op) ? i8 : boolean;
  }
  if (in_index && whole) return i64;
  const DType dtype = promote(a, b, torch);
  if (divides_whole(op) && is_inexact(dtype)) {
    fail(ErrorKind::Type, "// and % need integers, but ", a.dtype, " and ", b.dtype, " promote to ",
         dtype);
  }
  return dtype;
}

Lineage lineage_of(const Item& a, const Item& b) {
  const auto* left = std::get_if<Lazy>(&a);
  const auto* right = std::get_if<Lazy>(&b);
  if (left == nullptr) return right != nullptr ? right->lineage : Lineage{};
  return right != nullptr && right->lineage.priority > left->lineage.priority ? right->lineage
                                                                              : left->lineage;
}

Lazy as_lazy(Folding& folding, Item item, DType dtype, bool in_index) {
  if (const auto* literal = std::get_if<Literal>(&item)) return constant(*literal, dtype);
  return folding.settle(std::get<Lazy>(std::move(item)), in_index);
}

std::optional<Int> known_result(Op op, const std::optional<Int>& a, const std::optional<Int>& b) {
  if (!a || !b) return std::nullopt;
  switch (op) {
    case Op::Add: return *a + *b;
    case Op::Subtract: return *a - *b;
    case Op::Multiply: return *a * *b;
    case Op::FloorDivide: return floor_divide(*a, *b);
    case Op::Modulo: return (*a - floor_divide(*a, *b) * *b) * (1 - equal(*b, 0));
    default: return std::nullopt;
  }
}

/// A constant divisor needs no check, and a power of two no division.
void simplify_division(Lazy& lazy, Node& division) {
  const Node& divisor = lazy.nodes[division.b];
  if (divisor.op != Op::Constant || !divisor.bits[0].known() || divisor.bits[0].is(0)) return;
  division.mode = Mode::Clip;
  const std::uint64_t value = from_bits(divisor.bits[0].value(), 0, division.dtype).low;
  if (!std::has_single_bit(value) || static_cast<std::int64_t>(value) < 0) return;
  const bool quotient = division.op == Op::FloorDivide;
  division.op = quotient ? Op::ShiftRight : Op::BitAnd;
  division.b = lazy.add_constant({quotient ? std::countr_zero(value) : value - 1}, division.dtype);
}

Lazy negate(Folding& folding, Item item, bool in_index) {
  const Promotable operand = promotable(item, false);
  const DType dtype = result_type(Op::Negate, operand, operand, false, in_index);
  Lazy lazy = as_lazy(folding, std::move(item), dtype, in_index);
  lazy.root = lazy.add({.op = Op::Negate, .dtype = dtype, .a = lazy.converted(lazy.root, dtype)});
  if (lazy.known) lazy.known = -*lazy.known;
  return lazy;
}

Lazy binary(Folding& folding, Op op, Item a, Item b, bool in_index) {
  const Lineage lineage = lineage_of(a, b);
  const Promotable left_type = promotable(a, lineage.torch());
  const Promotable right_type = promotable(b, lineage.torch());
  const DType dtype = result_type(op, left_type, right_type, lineage.torch(), in_index);
  // PyTorch scales halves by a Python scalar without first rounding the scalar to a half.
  const bool scales =
      (op == Op::Multiply && left_type.strength == Strength::Weak) ||
      ((op == Op::Multiply || op == Op::Divide) && right_type.strength == Strength::Weak);
  const DType working = lineage.torch() && scales ? accumulator(dtype) : dtype;

  Lazy left = as_lazy(folding, std::move(a), working, in_index);
  Lazy right = as_lazy(folding, std::move(b), working, in_index);
  const std::optional<Shape> shape = folding.broadcast(left.shape, right.shape, ErrorKind::Value);
  if (!shape) {
    fail(ErrorKind::Value, "operands could not be broadcast together with shapes ", left.shape,
         " and ", right.shape);
  }
  left.place(*shape, static_cast<int>(shape->size()) - left.rank());
  right.place(*shape, static_cast<int>(shape->size()) - right.rank());
  left.known = is_integer(dtype) ? known_result(op, left.known, right.known) : std::nullopt;
  left.links = std::max(left.links, right.links);
  left.lineage = lineage;
  left.scalar = (left.scalar || left_type.strength == Strength::Weak) &&
                (right.scalar || right_type.strength == Strength::Weak);

  Node node{.op = op, .dtype = working, .a = left.converted(left.root, working)};
  node.b = left.converted(left.absorb(std::move(right)), working);
  if (divides_whole(op)) {
    node.mode = lineage.rules.mode == Mode::Raise ? Mode::Raise : Mode::Clip;
    simplify_division(left, node);
  }
  const bool checked = node.can_fail();
  left.root = left.add(std::move(node));
  if (checked) folding.add_check(left, *shape, 0, -1);
  left.root = left.converted(left.root, dtype);
  return left;
}

/// The mode of a plan whose arithmetic involves no array: that of its first chain.
Mode first_mode(const Source& source) {
  for (const Token& token : source.tape) {
    if (token.type == Token::Type::At) return token.rules().mode;
  }
  return Mode::Raise;
}

}  // namespace

Item arithmetic(Folding& folding, Op op, Item a, std::optional<Item> b, bool in_index) {
  const auto* left = std::get_if<Literal>(&a);
  const auto* right = b ? std::get_if<Literal>(&*b) : left;
  if (left != nullptr && right != nullptr) {
    return compute(op, *left, *right, first_mode(folding.source));
  }
  Lazy result = b ? binary(folding, op, std::move(a), std::move(*b), in_index)
                  : negate(folding, std::move(a), in_index);
  result.plain = result.writable = false;
  check_links(++result.links);
  return result;
}

}  // namespace indexjit
