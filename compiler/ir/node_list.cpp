#include "compiler/ir/node_list.h"

namespace indexjit {
namespace {

/// Whether `truth` is what `NodeList::exists` gives for `id`.
bool is_existence(const std::vector<Node>& nodes, int truth, int id) {
  const Node& fill = nodes[truth];
  if (fill.op != Op::Fill) return false;
  const Node& guard = nodes[fill.a];
  return guard.op == Op::Guard && guard.b == id && nodes[guard.a].op == Op::Constant &&
         nodes[guard.a].proven && nodes[guard.a].bits[0].is(1);
}

}  // namespace

int NodeList::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<int>(nodes_.size()) - 1;
}

int NodeList::constant(Element element, DType dtype) {
  if (dtype.kind == Kind::Opaque) return add({.op = Op::Constant, .dtype = dtype});
  dtype = native(dtype);
  return add({.op = Op::Constant, .dtype = dtype, .bits = to_bits(element, dtype)});
}

int NodeList::number(const Int& value) {
  return add({.op = Op::Constant, .dtype = i64, .bits = {value, 0}});
}

int NodeList::fixed(Element element, DType dtype) {
  const int id = constant(element, dtype);
  nodes_[id].proven = true;
  return id;
}

int NodeList::whole(std::int64_t value, DType dtype) {
  return fixed(indexjit::cast({static_cast<std::uint64_t>(value)}, i64, dtype), dtype);
}

int NodeList::real(double value, DType dtype) {
  return fixed(indexjit::cast(from_double(value, f64), f64, dtype), dtype);
}

int NodeList::load(Access access) {
  return add({.op = Op::Load,
              .dtype = access.dtype,
              .operand = access.operand,
              .form = std::move(access.form)});
}

int NodeList::coordinate(Form form) {
  return add({.op = Op::Coordinate, .dtype = i64, .form = std::move(form)});
}

int NodeList::proven_lookup(int index, const Int& bound) {
  return add({.op = Op::Lookup,
              .dtype = i64,
              .a = index,
              .bound = bound,
              .mode = Mode::Raise,
              .proven = true});
}

int NodeList::trusted_lookup(int index, const Int& bound) {
  return add({.op = Op::Lookup, .dtype = i64, .a = index, .bound = bound, .mode = Mode::Clip});
}

int NodeList::apply(Op op, int a, int b) {
  const Yield yield = row_of(op).yield;
  const DType dtype = yield == Yield::Truth       ? boolean
                      : yield == Yield::Component ? component(type_of(a))
                                                  : type_of(a);
  return add({.op = op, .dtype = dtype, .a = a, .b = b});
}

int NodeList::cast(int id, DType dtype) {
  const DType from = type_of(id);
  dtype = native(dtype);
  if (from == dtype) return id;
  const Node& node = nodes_[id];
  if (node.op != Op::Constant || !node.bits[0].known() || !node.bits[1].known() ||
      from.kind == Kind::Opaque || dtype.kind == Kind::Opaque) {
    return add({.op = Op::Cast, .dtype = dtype, .a = id});
  }
  const Element element =
      indexjit::cast(from_bits(node.bits[0].value(), node.bits[1].value(), from), from, dtype);
  return add({.op = Op::Constant,
              .dtype = dtype,
              .operand = node.operand,
              .bits = to_bits(element, dtype),
              .proven = node.proven});
}

int NodeList::bitcast(int id, DType dtype) {
  return type_of(id) == dtype ? id : add({.op = Op::Bitcast, .dtype = dtype, .a = id});
}

int NodeList::conjugate(int id) { return is_complex(type_of(id)) ? apply(Op::Conjugate, id) : id; }

int NodeList::select(int truth, int yes, int no) {
  if (truth < 0 || yes == no) return yes;
  return add({.op = Op::Select, .dtype = type_of(yes), .a = yes, .b = no, .c = truth});
}

int NodeList::when(int id, int truth) {
  // Passes know a segment's number only as it is.
  if (truth < 0 || is_existence(nodes_, truth, id)) return id;
  return add({.op = Op::When, .dtype = nodes_[id].dtype, .a = id, .b = truth});
}

int NodeList::both(int a, int b) {
  return a < 0 || a == b ? b : b < 0 ? a : apply(Op::BitAnd, a, b);
}

int NodeList::either(int a, int b) { return a < 0 || b < 0 ? -1 : apply(Op::BitOr, a, b); }

int NodeList::negation(int truth) { return apply(Op::BitXor, truth, whole(1, boolean)); }

int NodeList::settled(int truth) {
  return truth < 0 ? truth : apply(Op::Fill, truth, whole(0, boolean));
}

int NodeList::exists(int id) { return settled(apply(Op::Guard, whole(1, boolean), id)); }

int NodeList::same(int a, int b) {
  const int equal = apply(Op::Equal, a, b);
  if (!is_inexact(type_of(a))) return equal;
  const int nan = apply(Op::IsNan, a);
  return either(equal, both(nan, apply(Op::IsNan, b)));
}

}  // namespace indexjit
