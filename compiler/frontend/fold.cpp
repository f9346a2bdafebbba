#include "compiler/frontend/fold.h"

#include <algorithm>

#include "compiler/frontend/evaluate.h"
#include "compiler/frontend/promotion.h"
#include "compiler/frontend/records.h"

namespace indexjit {
namespace {

void require_addressable(const Shape& shape, DType dtype) {
  std::int64_t bytes = std::max<std::int64_t>(dtype.size, 1);
  for (const Int& extent : shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent.value_or(1), 1), &bytes)) {
      fail(ErrorKind::Value, "shape ", shape, " is too large to address: the limit is 2**63 bytes");
    }
  }
}

OperandType dense(DType dtype, const Shape& shape) {
  require_addressable(shape, dtype);
  return {dtype, shape, dense_strides(shape, dtype.size), Traits{.literal = true}};
}

/// Raises unless the array can be written, and tells whether its elements may share memory.
bool inspect_destination(const OperandType& type) {
  if (type.traits.role != Role::Array) fail(ErrorKind::Type, "the destination must be an array");
  if (type.traits.read_only) {
    fail(ErrorKind::Value, "the destination is read-only; a write with copy=True updates a copy");
  }
  if (hides_fields(type.dtype) && !type.traits.literal) {
    fail(ErrorKind::Type,
         "the destination's records have gaps, which may hold other fields: write each field by "
         "itself, or use copy=True");
  }
  if (product(type.shape).is(0) || type.dtype.size == 0) return false;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis].is(1)) continue;
    if (type.strides[axis].is(0)) {
      fail(ErrorKind::Value, "the destination has a zero stride on axis ", axis, " with size ",
           type.shape[axis], ", so its elements share memory");
    }
    if (!type.strides[axis].known() || !type.shape[axis].known()) return false;  // C-ordered.
    axes.emplace_back(std::abs(type.strides[axis].value()), type.shape[axis].value());
  }
  std::ranges::sort(axes);
  std::int64_t reach = type.dtype.size;
  for (const auto& [stride, extent] : axes) {
    if (stride < reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

/// The caller's `out`, checked from `first_axis` on, or else the layout of a new array.
OperandType result_type(Folding& folding, DType dtype, const Shape& shape, int first_axis = 0) {
  const std::optional<OperandType>& out = folding.source.out;
  if (!out) return dense(dtype, shape);
  if (native(out->dtype) != native(dtype)) {
    fail(ErrorKind::Type, "out has dtype ", out->dtype, ", but the result has ", dtype);
  }
  Int matches = out->shape.size() == shape.size() ? 1 : 0;
  for (std::size_t axis = first_axis; axis < shape.size() && !matches.is(0); ++axis) {
    matches = matches * equal(out->shape[axis], shape[axis]);
  }
  folding.require(matches, ErrorKind::Value, "out has shape ", out->shape, ", but the result has ",
                  shape);
  return *out;
}

/// Makes `value` right for memory that holds negatives or conjugates.
void adapt_to_lazy_bits(Lazy& lazy, int& value, Combine& combine, Traits traits) {
  const DType dtype = native(lazy.nodes[value].dtype);
  if (traits.conjugated) value = lazy.add({.op = Op::Conjugate, .dtype = dtype, .a = value});
  if (!traits.negated || combine == Combine::Multiply) return;
  value = lazy.add({.op = Op::Negate, .dtype = dtype, .a = value});
  if (combine == Combine::Min || combine == Combine::Max) {
    combine = combine == Combine::Min ? Combine::Max : Combine::Min;
  }
}

/// Adds `mask` to `lazy`, over its leading axes, and returns the node of its truth.
int absorb_mask(Lazy& lazy, Lazy mask) {
  mask.root = mask.guarded(mask.converted(mask.root, boolean));
  return lazy.absorb(std::move(mask));
}

int destination_slot(const Folding& folding) {
  return static_cast<int>(folding.source.operands.size());
}

/// Stores `lazy`, or only the parts of it that `mask` selects, in an array of type `type`.
Folded store(const Folding& folding, Lazy lazy, std::optional<Lazy> mask, const OperandType& type) {
  Folded folded{.dtype = type.dtype, .shape = type.shape, .origin = lazy.lineage.origin};
  folded.aliased = inspect_destination(type);
  Statement& s = folded.statement;
  s.combine = Combine::Set;
  s.destination = {destination_slot(folding), type.dtype};
  s.value = lazy.converted(lazy.root, type.dtype);
  adapt_to_lazy_bits(lazy, s.value, s.combine, type.traits);
  if (mask) {
    Lazy counted{.shape = mask->shape};
    const int truth = absorb_mask(counted, *mask);
    folded.count = Statement{.extents = counted.shape,
                             .nodes = std::move(counted.nodes),
                             .combine = Combine::Count,
                             .condition = truth};
    s.compacts = true;
    s.mask_rank = mask->rank();
    s.compact_stride = type.strides[0];
    s.condition = absorb_mask(lazy, std::move(*mask));
  }
  const int dropped = s.compacts ? s.mask_rank - 1 : 0;
  for (int axis = s.mask_rank; axis < lazy.rank(); ++axis) {
    add_term(s.destination.form.axes, axis, type.strides[axis - dropped]);
  }
  s.extents = std::move(lazy.shape);
  s.nodes = std::move(lazy.nodes);
  return folded;
}

Folded list_positions(const Folding& folding, Lazy mask) {
  if (mask.rank() == 0) mask.shape = {1};
  Lazy positions{.shape = mask.shape, .lineage = mask.lineage};
  Node flat{.op = Op::Coordinate, .dtype = i64};
  const Shape strides = dense_strides(mask.shape, 1);
  for (int axis = 0; axis < mask.rank(); ++axis) add_term(flat.form.axes, axis, strides[axis]);
  positions.add(std::move(flat));
  const OperandType type = dense(i64, {product(mask.shape)});
  Folded folded = store(folding, std::move(positions), std::move(mask), type);
  folded.needs_positions = true;
  return folded;
}

/// Compaction handles rows of one axis; an item that is moved in pieces takes that axis.
bool can_compact(const Lazy& lazy, const Lazy& mask) {
  const auto row_axes = std::count_if(lazy.shape.begin() + mask.rank(), lazy.shape.end(),
                                      [](const Int& extent) { return !extent.is(1); });
  return row_axes <= (lazy.dtype().kind == Kind::Opaque ? 0 : 1) && lazy.dtype().size > 0;
}

Folded fold_read(Folding& folding) {
  const Source& source = folding.source;
  Evaluated evaluated = evaluate(folding, 0, source.tape.size(), std::nullopt);
  if (evaluated.mask && !can_compact(std::get<Lazy>(evaluated.item), *evaluated.mask)) {
    evaluated = {std::move(evaluated).applied(folding)};
  }
  if (!std::holds_alternative<Lazy>(evaluated.item)) {
    fail(ErrorKind::Type, "the expression needs at least one array");
  }
  Lazy lazy = folding.settle(std::get<Lazy>(std::move(evaluated.item)), false);
  Shape shape = lazy.shape;
  if (evaluated.mask) {
    shape.erase(shape.begin(), shape.begin() + evaluated.mask->rank() - 1);
    shape[0] = product(evaluated.mask->shape);
  }
  const OperandType type =
      result_type(folding, source.dtype.value_or(lazy.dtype()), shape, evaluated.mask ? 1 : 0);
  return store(folding, std::move(lazy), std::move(evaluated.mask), type);
}

Combine combiner(Verb verb) {
  switch (verb) {
    case Verb::Set: return Combine::Set;
    case Verb::Multiply: return Combine::Multiply;
    case Verb::Min: return Combine::Min;
    case Verb::Max: return Combine::Max;
    default: return Combine::Add;
  }
}

Promotable promotable(const Item& values) {
  const auto* literal = std::get_if<Literal>(&values);
  return literal != nullptr ? Promotable{literal->default_dtype(), Strength::Weak}
                            : Promotable{native(std::get<Lazy>(values).dtype()), Strength::Array};
}

void check_reduction(Combine combine, Promotable values, DType dtype) {
  for (const DType each : {dtype, values.dtype}) {
    if (each.kind == Kind::Opaque) fail(ErrorKind::Type, "arithmetic is not defined on ", each);
  }
  if (is_complex(dtype) && (combine == Combine::Min || combine == Combine::Max)) {
    fail(ErrorKind::Type, "min and max are not defined on ", dtype);
  }
  if (!casts_within_kind(values, dtype)) {
    fail(ErrorKind::Type, "cannot cast values from ", values.dtype, " to ", dtype,
         " under the rule 'same_kind'");
  }
}

/// Gives `values` the target's shape. As in NumPy, extra leading axes of extent 1 are dropped.
void broadcast_values(Folding& folding, Lazy& values, const Shape& shape) {
  const int extra = values.rank() - static_cast<int>(shape.size());
  for (int axis = 0; axis < values.rank(); ++axis) {
    const Int& extent = values.shape[axis];
    if (extent.is(1)) continue;
    folding.require(axis < extra ? 0 : equal(extent, shape[axis - extra]), ErrorKind::Value,
                    "values of shape ", values.shape, " could not be broadcast to shape ", shape);
  }
  values.place(shape, -extra);
}

OperandType written_type(Folding& folding, const OperandType& array, Promotable values) {
  if (folding.source.verb != Verb::Grad) {
    return folding.source.out ? result_type(folding, array.dtype, array.shape) : array;
  }
  const bool adopts = values.strength == Strength::Weak && array.dtype.kind != Kind::Opaque;
  const DType dtype =
      adopts ? promote({native(array.dtype), Strength::Array}, values, array.traits.torch)
             : values.dtype;
  return result_type(folding, dtype, array.shape);
}

Folded fold_write(Folding& folding) {
  const Source& source = folding.source;
  const std::size_t split = expression_start(source.tape, source.tape.size());
  Item values = evaluate(folding, split, source.tape.size(), std::nullopt).applied(folding);
  const Token& first = source.tape[0];
  const auto refuse = [] {
    fail(ErrorKind::Type, "only subscripts of an array can be written to or have a gradient");
  };
  if (first.type != Token::Type::Operand) refuse();
  const OperandType& array = source.operands[first.value];
  if (array.traits.role != Role::Array) refuse();

  const OperandType type = written_type(folding, array, promotable(values));
  Lazy base = folding.load(destination_slot(folding), {type.dtype, type.shape, type.strides});
  base.lineage.rules.dialect = array.traits.torch ? Dialect::Torch : Dialect::NumPy;
  Evaluated evaluated = evaluate(folding, 0, split, std::move(base));
  if (!std::get<Lazy>(evaluated.item).writable) refuse();

  Folded folded{.dtype = type.dtype, .shape = type.shape, .origin = static_cast<int>(first.value)};
  folded.aliased = inspect_destination(type);
  Statement& s = folded.statement;
  s.combine = combiner(source.verb);
  if (s.reduces()) check_reduction(s.combine, promotable(values), type.dtype);
  if (const auto* literal = std::get_if<Literal>(&values)) values = constant(*literal, type.dtype);
  Lazy value = folding.settle(std::get<Lazy>(std::move(values)), false);

  // One value under a mask needs no positions: the mask becomes the statement's condition.
  if (!product(value.shape).is(1)) evaluated = {std::move(evaluated).applied(folding)};
  Lazy target = std::get<Lazy>(std::move(evaluated.item));
  require_addressable(target.shape, type.dtype);
  broadcast_values(folding, value, target.shape);

  // The chain's own load becomes the destination, and a constant takes its place.
  s.destination = {destination_slot(folding), type.dtype, target.nodes[target.root].form};
  target.nodes[target.root] = {.op = Op::Constant, .dtype = boolean, .bits = {1, 0}};
  if (evaluated.mask) target.root = absorb_mask(target, std::move(*evaluated.mask));
  if (evaluated.mask || !target.guards.empty()) s.condition = target.guarded(target.root);
  s.value = target.converted(target.absorb(std::move(value)), type.dtype);
  adapt_to_lazy_bits(target, s.value, s.combine, type.traits);
  s.extents = std::move(target.shape);
  s.nodes = std::move(target.nodes);
  return folded;
}

/// A statement that can skip points may skip a check's, so it covers none.
void mark_covered(Folded& folded) {
  const Statement& s = folded.statement;
  const std::vector<bool> voids = voidable(s.nodes);
  if (s.condition >= 0 || std::ranges::find(voids, true) != voids.end()) return;
  for (const Node& node : s.nodes) {
    if (node.check >= 0) folded.checks[node.check].covered = true;
  }
}

}  // namespace

Folded fold(const Source& source) {
  check_tokens(source.tape.size());
  Folding folding{source};
  Folded folded;
  try {
    folded = source.verb == Verb::Get ? fold_read(folding) : fold_write(folding);
  } catch (PositionsNeeded& needed) {
    folded = list_positions(folding, std::move(needed.mask));
  }
  folded.checks = std::move(folding.checks);
  folded.requirements = std::move(folding.requirements);
  mark_covered(folded);
  return folded;
}

}  // namespace indexjit
