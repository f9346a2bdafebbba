#include "compiler/frontend/lazy.h"

#include <algorithm>

namespace indexjit {

int Lazy::add(Node node) {
  nodes.push_back(std::move(node));
  return static_cast<int>(nodes.size()) - 1;
}

int Lazy::add_constant(Element element, DType dtype) {
  if (dtype.kind == Kind::Opaque) return add({.op = Op::Constant, .dtype = dtype});
  dtype = native(dtype);
  return add({.op = Op::Constant, .dtype = dtype, .bits = to_bits(element, dtype)});
}

int Lazy::absorb(Lazy other) {
  const int shift = static_cast<int>(nodes.size());
  for (Node& node : other.nodes) {
    node.for_each_input([&](int& input) { input += shift; });
    nodes.push_back(std::move(node));
  }
  return other.root + shift;
}

int Lazy::converted(int id, DType dtype) {
  const DType from = native(nodes[id].dtype);
  dtype = native(dtype);
  if (from == dtype) return id;
  if (from.kind == Kind::Opaque || dtype.kind == Kind::Opaque) {
    fail(ErrorKind::Type, "cannot cast ", from, " to ", dtype, ": non-numeric types must match");
  }
  const Node& node = nodes[id];
  if (node.op == Op::Constant && node.bits[0].known() && node.bits[1].known()) {
    const Element element = from_bits(node.bits[0].value(), node.bits[1].value(), from);
    return add_constant(cast(element, from, dtype), dtype);
  }
  return add({.op = Op::Cast, .dtype = dtype, .a = id});
}

void Lazy::remap(std::span<const Form> images, Shape new_shape) {
  for (Node& node : nodes) {
    if (!node.form.axes.empty()) node.form = substitute(node.form, images);
  }
  shape = std::move(new_shape);
}

void Lazy::place(const Shape& new_shape, int first) {
  // Axes of extent 1 have no terms, so broadcasting them takes no work.
  if (first != 0) {
    for (Node& node : nodes) {
      for (Term& term : node.form.axes) term.id += first;
    }
  }
  shape = new_shape;
}

int Lazy::guarded(int id) {
  for (const int guard : guards) {
    id = add({.op = Op::Guard, .dtype = nodes[id].dtype, .a = id, .b = guard});
  }
  guards.clear();
  return id;
}

Lazy constant(const Literal& literal, DType dtype) {
  Lazy lazy;
  lazy.add_constant(convert(literal, native(dtype)), dtype);
  if (literal.kind == Kind::Int) lazy.known = literal.saturated();
  return lazy;
}

void Folding::add_check(Lazy& lazy, Shape extents, int axis, int operand) {
  // Each check repeats those inside it, so their size grows as the square of their depth.
  constexpr std::size_t kMaxCheckedNodes = std::size_t{1} << 21;
  checked_nodes += lazy.nodes.size();
  if (checked_nodes > kMaxCheckedNodes) {
    fail(ErrorKind::Value,
         "indices are nested too deeply: their checks are limited to 2,097,152 terms in all");
  }
  lazy.nodes.back().check = static_cast<int>(checks.size());
  checks.push_back({{.extents = std::move(extents), .nodes = lazy.nodes}, axis, operand});
}

std::optional<Shape> Folding::broadcast(const Shape& a, const Shape& b, ErrorKind kind) {
  Shape common = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = common.end() - std::ssize(shorter);
  for (const Int& other : shorter) {
    if (extent->is(1)) {
      *extent = other;
    } else if (!other.is(1)) {
      const Int agree = equal(*extent, other);
      if (agree.is(0)) return std::nullopt;
      require(agree, kind, "extents ", *extent, " and ", other, " must be equal");
      if (other.known()) *extent = other;
    }
    ++extent;
  }
  return common;
}

Lazy Folding::load(int operand, const OperandType& type) {
  check_rank(type.shape.size());
  Lazy lazy{.shape = type.shape, .plain = true, .writable = type.traits.role == Role::Array};
  lazy.lineage.origin = operand;
  lazy.lineage.rules.dialect = type.traits.torch ? Dialect::Torch : Dialect::NumPy;
  lazy.nodes.reserve(4);
  if (type.traits.role == Role::Scalar) {
    lazy.scalar = true;
    lazy.add({.op = Op::Constant, .dtype = type.dtype, .bits = type.bits});
    if (is_integer(type.dtype)) {
      lazy.known = type.bits[0];
      if (type.bits[0].known()) {
        const auto value =
            static_cast<std::int64_t>(from_bits(type.bits[0].value(), 0, type.dtype).low);
        lazy.known = type.dtype == u64 && value < 0 ? INT64_MAX : std::max(value, -INT64_MAX);
      }
    }
    return lazy;
  }
  if (product(type.shape).is(0)) {  // Fill mode can index an empty array, but never reads it.
    lazy.add({.op = Op::Constant, .dtype = type.dtype});
    return lazy;
  }
  Node node{.op = Op::Load, .dtype = type.dtype, .operand = operand};
  for (int axis = 0; axis < lazy.rank(); ++axis) {
    if (!type.shape[axis].is(1)) add_term(node.form.axes, axis, type.strides[axis]);
  }
  lazy.add(std::move(node));
  const auto apply = [&](Op op) {
    lazy.root = lazy.add({.op = op, .dtype = native(type.dtype), .a = lazy.root});
  };
  if (type.traits.negated) apply(Op::Negate);
  if (type.traits.conjugated) apply(Op::Conjugate);
  return lazy;
}

Lazy Folding::settle(Lazy lazy, bool in_index) {
  if (lazy.guards.empty()) return lazy;
  lazy.root = lazy.guarded(lazy.root);
  if (in_index) return lazy;
  const DType dtype = lazy.dtype();
  Item fill = lazy.lineage.fill < 0 ? Literal{} : leaf(*this, lazy.lineage.fill);
  if (const auto* literal = std::get_if<Literal>(&fill)) fill = constant(*literal, dtype);
  if (std::get<Lazy>(fill).rank() != 0) fail(ErrorKind::Value, "fill_value must be a scalar");
  const int value = lazy.converted(lazy.absorb(std::get<Lazy>(std::move(fill))), dtype);
  lazy.root = lazy.add({.op = Op::Fill, .dtype = dtype, .a = lazy.root, .b = value});
  return lazy;
}

Item leaf(Folding& folding, std::size_t position) {
  const Token& token = folding.source.tape[position];
  if (token.type == Token::Type::Integer) return Literal{Kind::Int, token.value};
  const OperandType& type = folding.source.operands.at(token.value);
  if (type.traits.role == Role::Weak) return Literal::from(type);
  return folding.load(static_cast<int>(token.value), type);
}

}  // namespace indexjit
