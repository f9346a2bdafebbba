#include "compiler/frontend/lazy.h"

#include <algorithm>
#include <utility>

namespace indexjit {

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
  // PyTorch rounds twice on the way to a bfloat16.
  if (lineage.torch() && dtype.kind == Kind::BFloat) id = list().cast(id, f32);
  return list().cast(id, dtype);
}

void Lazy::remap(std::span<const Form> images, Shape new_shape) {
  for (Node& node : nodes) {
    if (!node.form.axes.empty()) node.form = substitute(node.form, images);
  }
  shape = std::move(new_shape);
}

int Lazy::guarded(int id) {
  for (const int guard : guards) {
    id = add({.op = Op::Guard, .dtype = nodes[id].dtype, .a = id, .b = guard});
  }
  guards.clear();
  return id;
}

Lazy constant(const Literal& literal, DType dtype, bool torch) {
  Lazy lazy;
  const bool by_float = torch && dtype.kind == Kind::BFloat;
  const Element element = convert(literal, by_float ? f32 : native(dtype));
  lazy.list().constant(by_float ? cast(element, f32, dtype) : element, dtype);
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
  lazy.nodes.back().check = checks_taken + static_cast<int>(checks.size());
  checks.push_back({.statement = {.extents = std::move(extents), .nodes = lazy.nodes},
                    .axis = axis,
                    .operand = operand,
                    .rank = lazy.rank()});
}

void Folding::add_stage(Lazy lazy, Store store) {
  // A stage that can skip points may skip a check's, so it covers none.
  const std::vector<bool> voids = voidable(lazy.nodes);
  const bool skips = store.condition >= 0 || std::ranges::find(voids, true) != voids.end();
  for (Node& node : lazy.nodes) {
    node.check = std::max(node.check - checks_taken, -1);
    if (node.check >= 0) checks[node.check].covered = !skips;
  }
  checks_taken += static_cast<int>(checks.size());
  Pipeline::Stage& stage = pipeline.stages.emplace_back();
  stage.extents = std::move(lazy.shape);
  stage.nodes = std::move(lazy.nodes);
  stage.stores.push_back(std::move(store));
  stage.checks = std::exchange(checks, {});
  stage.requirements = std::exchange(requirements, {});
}

Shape Folding::broadcast(const Shape& a, const Shape& b, ErrorKind kind, const char* before,
                         const char* after) {
  Shape common = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = common.end() - std::ssize(shorter);
  for (const Int& other : shorter) {
    if (extent->is(1)) {
      *extent = other;
    } else if (!other.is(1) && !(*extent == other)) {
      require(either(equal(*extent, other), either(may_broadcast(*extent), may_broadcast(other))),
              kind, before, a, " and ", b, after);
      *extent = other.known() ? other : select(may_broadcast(*extent), other, *extent);
    }
    ++extent;
  }
  return common;
}

void Folding::place(Lazy& lazy, const Shape& shape, int first) const {
  // Axes that are known to have extent 1 have no terms, so broadcasting them takes no work.
  const bool moves = first != 0 || !std::ranges::all_of(lazy.shape, &Int::known);
  for (Node& node : std::span(lazy.nodes).first(moves ? lazy.nodes.size() : 0)) {
    for (Term& term : node.form.axes) {
      const Int& extent = lazy.shape[term.id];
      term.id += first;
      if (term.id >= 0 && !(extent == shape[term.id]))
        term.coefficient = term.coefficient * (1 - may_broadcast(extent));
    }
    std::erase_if(node.form.axes, [](const Term& term) { return term.id < 0; });
  }
  lazy.shape = shape;
}

Lazy Folding::load(int buffer) {
  const OperandType& type = type_of(buffer);
  check_rank(type.shape.size());
  Lazy lazy{.shape = type.shape, .plain = true, .writable = type.traits.role == Role::Array};
  lazy.lineage.origin = buffer;
  lazy.lineage.rules.dialect = type.traits.torch ? Dialect::Torch : Dialect::NumPy;
  lazy.nodes.reserve(4);
  if (type.traits.role == Role::Scalar) {
    lazy.scalar = true;
    lazy.add({.op = Op::Constant, .dtype = type.dtype, .bits = type.bits});
    if (is_integer(type.dtype)) {
      // An export's entry point has extended the word already. Slices need a bound's negative.
      const Int word =
          type.bits[0].known()
              ? static_cast<std::int64_t>(from_bits(type.bits[0].value(), 0, type.dtype).low)
              : type.bits[0];
      lazy.known = type.dtype == u64   ? select(less(word, 0), INT64_MAX, word)
                   : type.dtype == i64 ? max(word, -INT64_MAX)
                                       : word;
    }
    return lazy;
  }
  // Fill mode can index an empty array, but never reads it. It has a gradient all the same.
  if (product(type.shape).is(0) && source.open_strides == nullptr) {
    lazy.add({.op = Op::Constant, .dtype = type.dtype});
    return lazy;
  }
  NodeList nodes = lazy.list();
  const int loaded = nodes.add(
      {.op = Op::Load, .dtype = type.dtype, .operand = buffer, .form = identity_form(type)});
  lazy.root = apply_traits(nodes, loaded, type.traits);
  return lazy;
}

Lazy Folding::settle(Lazy lazy, bool in_index) {
  if (lazy.guards.empty()) return lazy;
  lazy.root = lazy.guarded(lazy.root);
  if (in_index) return lazy;
  const DType dtype = lazy.dtype();
  Item fill = lazy.lineage.fill < 0 ? Literal{} : leaf(*this, lazy.lineage.fill);
  if (const auto* literal = std::get_if<Literal>(&fill))
    fill = constant(*literal, dtype, lazy.lineage.torch());
  if (std::get<Lazy>(fill).rank() != 0) fail(ErrorKind::Value, "fill_value must be a scalar");
  const int value = lazy.converted(lazy.absorb(std::get<Lazy>(std::move(fill))), dtype);
  lazy.root = lazy.add({.op = Op::Fill, .dtype = dtype, .a = lazy.root, .b = value});
  return lazy;
}

Item leaf(Folding& folding, std::size_t position) {
  const Token& token = folding.source.postfix[position];
  if (token.type == Token::Type::Integer) return Literal{Kind::Int, token.value};
  const OperandType& type = folding.type_of(token.value);
  if (type.traits.role == Role::Weak) return Literal::from(type);
  return folding.load(static_cast<int>(token.value));
}

}  // namespace indexjit
