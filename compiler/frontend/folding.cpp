#include "compiler/frontend/folding.h"

#include <utility>

#include "compiler/ir/open_strides.h"

namespace indexjit {
namespace {

std::vector<bool> keys_of(const Lazy& lazy, const Store& store) {
  std::vector<bool> keys(lazy.nodes.size());
  for (const Term& term : store.destination.form.lookups) keys[term.id] = true;
  return keys;
}

std::string list_names(const std::set<int>& parameters, std::span<const std::string> names) {
  std::string list;
  for (const int slot : parameters)
    list += text(list.empty()                   ? "`"
                 : slot == *parameters.rbegin() ? " and `"
                                                : ", `",
                 names[slot], "`");
  return list;
}

}  // namespace

void Folding::add_check(Lazy& lazy, Shape extents, int axis, int operand, Check::Subject subject) {
  // Each check repeats those inside it, so their size grows as the square of their depth.
  constexpr std::size_t kMaxCheckedNodes = std::size_t{1} << 21;
  checked_nodes += lazy.nodes.size();
  if (checked_nodes > kMaxCheckedNodes) {
    fail(ErrorKind::Value,
         "indices are nested too deeply: their checks are limited to 2,097,152 terms in all");
  }
  lazy.nodes.back().check = checks_taken + static_cast<int>(checks.size());
  checks.push_back({.statement = {.extents = std::move(extents), .nodes = lazy.nodes},
                    .subject = subject,
                    .axis = axis,
                    .operand = operand,
                    .rank = lazy.rank()});
}

void Folding::add_stage(Lazy lazy, std::vector<Store> stores) {
  // A stage that can skip points may skip a check's, so it covers none but those of its keys, which
  // every kernel works out at every point. Only the segmented loop leaves points out altogether.
  const Store& store = stores[0];
  const std::vector<bool> voids = voidable(lazy.nodes);
  const bool skips = store.condition >= 0 || std::ranges::find(voids, true) != voids.end();
  const bool has_segments = std::ranges::count(lazy.nodes, Op::Segment, &Node::op) > 0;
  for (int id = 0; id < std::ssize(lazy.nodes); ++id) {
    Node& node = lazy.nodes[id];
    node.check = std::max(node.check - checks_taken, -1);
    if (node.check < 0) continue;
    Check& check = checks[node.check];
    check.within = true;
    check.covered = !skips || (check.subject == Check::Subject::Label && !has_segments &&
                               with_inputs(lazy.nodes, keys_of(lazy, store))[id]);
  }
  checks_taken += static_cast<int>(checks.size());
  Pipeline::Stage& stage = pipeline.stages.emplace_back();
  stage.extents = std::move(lazy.shape);
  stage.nodes = std::move(lazy.nodes);
  stage.stores = std::move(stores);
  stage.checks = std::exchange(checks, {});
  stage.requirements = std::exchange(requirements, {});
}

void Folding::add_stage(Lazy lazy, Store store) {
  std::vector<Store> stores;
  stores.push_back(std::move(store));
  add_stage(std::move(lazy), std::move(stores));
}

int Folding::add_scratch(DType dtype, const Shape& shape, const char* purpose) {
  OperandType type = dense(native(dtype), shape);
  if (source.open_strides != nullptr) type = source.open_strides->open(std::move(type));
  return pipeline.add({.type = std::move(type), .use = Buffer::Use::Scratch, .purpose = purpose});
}

void Folding::fill(int buffer, Element element) {
  pipeline.stages.push_back(fill_stage(pipeline, buffer, element));
  pipeline.stages.back().requirements = std::exchange(requirements, {});
}

void Folding::store(Lazy lazy, int buffer, Store store) {
  const OperandType& type = type_of(buffer);
  store.destination = {.operand = buffer,
                       .dtype = type.dtype,
                       .form = identity_form({.shape = lazy.shape, .strides = type.strides})};
  store.value = lazy.converted(lazy.root, type.dtype);
  add_stage(std::move(lazy), std::move(store));
}

Int Folding::measure(Lazy scalar, const char* unbounded) {
  if (scalar.known) return *scalar.known;
  store(filled(settle(std::move(scalar), false)), add_scratch(i64, {}, "size"), {.measures = true});
  return pipeline.add_count(0, unbounded);
}

Lazy Folding::load(int buffer, const Lineage& lineage) {
  Lazy lazy = load(buffer);
  lazy.lineage = lineage;
  lazy.plain = lazy.writable = false;
  return lazy;
}

Shape Folding::broadcast(const Shape& a, const Shape& b, ErrorKind kind, const char* before,
                         const char* after, const std::function<std::string()>& origins) {
  Shape common = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = common.end() - std::ssize(shorter);
  for (const Int& other : shorter) {
    if (extent->is(1)) {
      *extent = other;
    } else if (!other.is(1) && !(*extent == other)) {
      require(either(equal(*extent, other), either(may_broadcast(*extent), may_broadcast(other))),
              kind, before, a, " and ", b, after, origins());
      *extent = other.known() ? other : select(may_broadcast(*extent), other, *extent);
    }
    ++extent;
  }
  return common;
}

std::set<int> Folding::parameters_of(const Lazy& lazy) const {
  std::set<int> parameters;
  const auto add = [&](std::int64_t slot) {
    if (slot >= 0 && slot < std::ssize(source.names)) parameters.insert(static_cast<int>(slot));
  };
  for (const Node& node : lazy.nodes) {
    if (node.op == Op::Load && !node.form.axes.empty()) add(node.operand.value());
  }
  if (parameters.empty()) add(lazy.lineage.origin);  // As for an empty array, or a reduction.
  return parameters;
}

std::string Folding::origin(const Lazy& lazy) const {
  const std::set<int> parameters = parameters_of(lazy);
  return parameters.empty() ? "" : text(" (from ", list_names(parameters, source.names), ")");
}

std::string Folding::origins(const std::set<int>& first, const std::set<int>& second) const {
  const std::string one = list_names(first, source.names);
  const std::string other = list_names(second, source.names);
  if (one.empty()) return other.empty() ? "" : text("; the second is from ", other);
  return text("; the first is from ", one, other.empty() ? "" : ", and the second from ", other);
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
  lazy.lineage.jax = type.traits.jax;
  if (type.traits.literal) lazy.lineage.priority = -1;
  lazy.nodes.reserve(4);
  if (type.traits.role == Role::Scalar) {
    lazy.scalar = true;
    lazy.add({.op = Op::Constant, .dtype = type.dtype, .operand = -1 - buffer, .bits = type.bits});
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

int Folding::or_fill(Lazy& lazy, int value, int token) {
  const DType dtype = lazy.nodes[value].dtype;
  Item fill = token < 0 ? Literal{} : leaf(token);
  if (const auto* literal = std::get_if<Literal>(&fill))
    fill = constant(*literal, dtype, lazy.lineage.torch());
  if (std::get<Lazy>(fill).rank() != 0) fail(ErrorKind::Value, "fill_value must be a scalar");
  const int other = lazy.converted(lazy.absorb(std::get<Lazy>(std::move(fill))), dtype);
  return lazy.add({.op = Op::Fill, .dtype = dtype, .a = value, .b = other});
}

Lazy Folding::settle(Lazy lazy, bool in_index) {
  if (lazy.guards.empty()) return lazy;
  lazy.root = lazy.guarded(lazy.root);
  if (in_index) return lazy;
  lazy.root = or_fill(lazy, lazy.root, lazy.lineage.fill);
  lazy.limit.reset();
  return lazy;
}

Lazy Folding::filled(Lazy lazy) {
  if (lazy.present < 0) return lazy;
  const int value = lazy.list().when(lazy.root, std::exchange(lazy.present, -1));
  const int root = or_fill(lazy, value, lazy.void_fill);
  return std::move(lazy).computed(root);
}

void broadcast_to(Folding& folding, Lazy& values, const Lazy& target, const char* name) {
  const Shape& shape = target.shape;
  const int extra = values.rank() - static_cast<int>(shape.size());
  for (int axis = 0; axis < values.rank(); ++axis) {
    const Int& extent = values.shape[axis];
    if (extent.is(1)) continue;
    const Int same = axis < extra ? 0 : equal(extent, shape[axis - extra]);
    if (same.is(1)) continue;
    folding.require(either(same, folding.may_broadcast(extent)), ErrorKind::Value, name,
                    " of shape ", values.shape, " could not be broadcast to shape ", shape,
                    folding.origins(folding.parameters_of(values), folding.parameters_of(target)));
  }
  folding.place(values, shape, -extra);
}

Item Folding::leaf(std::size_t position) {
  const Token& token = source.postfix[position];
  const auto origin = static_cast<std::int64_t>(position) + 1;
  if (token.type == Token::Type::Integer) return Literal{.integer = token.value, .origin = origin};
  const OperandType& type = type_of(token.value);
  if (type.traits.role != Role::Weak) return load(static_cast<int>(token.value));
  Literal literal = Literal::from(type);
  literal.origin = origin;
  return literal;
}

}  // namespace indexjit
