// Folds the operations that users write: their types, and their broadcasting.
#include "compiler/frontend/lazy.h"
#include "compiler/frontend/promotion.h"

namespace indexjit {
namespace {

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
  const Typing typing = row_of(op).typing;
  const bool whole = !is_inexact(a.dtype) && !is_inexact(b.dtype);
  if (typing == Typing::Whole && !whole) {
    fail(ErrorKind::Type, "// and % need integers, but got ", a.dtype, " and ", b.dtype);
  }
  if (typing == Typing::Inexact && whole) return torch ? f32 : f64;
  if (a.dtype == boolean && b.dtype == boolean) {
    if (typing == Typing::Signed)
      fail(ErrorKind::Type, row_of(op).symbol, " is not defined on bool");
    return typing == Typing::Whole ? i8 : boolean;
  }
  if (in_index && whole) return i64;
  const DType dtype = promote(a, b, torch);
  if (typing == Typing::Whole && is_inexact(dtype)) {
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

Lazy as_lazy(Folding& folding, Item item, DType dtype, bool in_index, bool torch = false) {
  if (const auto* literal = std::get_if<Literal>(&item)) return constant(*literal, dtype, torch);
  return folding.settle(std::get<Lazy>(std::move(item)), in_index);
}

std::optional<Int> known_result(Op op, const std::optional<Int>& a, const std::optional<Int>& b) {
  if (!a || !b) return std::nullopt;
  switch (op) {
    case Op::Negate: return -*a;
    case Op::Add: return *a + *b;
    case Op::Subtract: return *a - *b;
    case Op::Multiply: return *a * *b;
    case Op::FloorDivide: return floor_divide(*a, *b);
    case Op::Modulo: return (*a - floor_divide(*a, *b) * *b) * (1 - equal(*b, 0));
    default: return std::nullopt;  // It can't bound a slice.
  }
}

bool is_nonzero_constant(const Node& node) {
  return node.op == Op::Constant && node.bits[0].known() && !node.bits[0].is(0);
}

Lazy unary(Folding& folding, Op op, Item item, bool in_index) {
  const Promotable operand = promotable(item, false);
  const DType dtype = result_type(op, operand, operand, false, in_index);
  Lazy lazy = as_lazy(folding, std::move(item), dtype, in_index);
  lazy.root = lazy.list().apply(op, lazy.converted(lazy.root, dtype));
  lazy.known = known_result(op, lazy.known, lazy.known);
  return lazy;
}

Lazy binary(Folding& folding, Op op, Item a, Item b, bool in_index) {
  const Lineage lineage = lineage_of(a, b);
  const Promotable left_type = promotable(a, lineage.torch());
  const Promotable right_type = promotable(b, lineage.torch());
  const DType dtype = result_type(op, left_type, right_type, lineage.torch(), in_index);
  // PyTorch scales halves without first rounding the scale to a half, if that is a Python number,
  // or a tensor without axes on the right.
  const bool scales =
      (op == Op::Multiply || op == Op::Divide) &&
      (left_type.strength == Strength::Weak || right_type.strength != Strength::Array);
  const DType working = lineage.torch() && scales ? accumulator(dtype) : dtype;

  Lazy left = as_lazy(folding, std::move(a), working, in_index, lineage.torch());
  Lazy right = as_lazy(folding, std::move(b), working, in_index, lineage.torch());
  const Shape shape =
      folding.broadcast(left.shape, right.shape, ErrorKind::Value,
                        "operands could not be broadcast together with shapes ", "");
  folding.place(left, shape, static_cast<int>(shape.size()) - left.rank());
  folding.place(right, shape, static_cast<int>(shape.size()) - right.rank());
  left.terms += right.terms;
  left.known = is_integer(dtype) ? known_result(op, left.known, right.known) : std::nullopt;
  left.links = std::max(left.links, right.links);
  left.lineage = lineage;
  left.scalar = (left.scalar || left_type.strength == Strength::Weak) &&
                (right.scalar || right_type.strength == Strength::Weak);

  Node node{.op = op, .dtype = working, .a = left.converted(left.root, working)};
  node.b = left.converted(left.absorb(std::move(right)), working);
  if (row_of(op).divides) {
    const bool raises =
        lineage.rules.mode == Mode::Raise && !is_nonzero_constant(left.nodes[node.b]);
    node.mode = raises ? Mode::Raise : Mode::Clip;
  }
  const bool checked = node.can_fail();
  left.root = left.add(std::move(node));
  if (checked) folding.add_check(left, shape, 0, -1);
  left.root = left.converted(left.root, dtype);
  return left;
}

/// The mode of a plan whose arithmetic involves no array: that of its first chain.
Mode first_mode(const Source& source) {
  for (const Token& token : source.postfix) {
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
                  : unary(folding, op, std::move(a), in_index);
  result.plain = result.writable = false;
  // Formulas are walked by recursion, so a very long one can't bound a slice.
  if (++result.terms > kMaxLinks && result.known && !result.known->known()) result.known.reset();
  return result;
}

}  // namespace indexjit
