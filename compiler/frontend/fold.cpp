#include "compiler/frontend/fold.h"

#include <algorithm>

#include "compiler/frontend/evaluate.h"
#include "compiler/frontend/promotion.h"
#include "compiler/frontend/records.h"
#include "compiler/ir/open_strides.h"

namespace indexjit {
namespace {

using Use = Buffer::Use;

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

/// The buffer for the result: the caller's `out`, checked from `first_axis` on, or else a new one.
int result_buffer(Folding& folding, DType dtype, const Shape& shape, int first_axis = 0) {
  const Source& source = folding.source;
  if (!source.out) {
    OperandType type = dense(dtype, shape);
    if (source.open_strides != nullptr) type = source.open_strides->open(std::move(type));
    return folding.pipeline.add({.type = std::move(type), .use = Use::Result});
  }
  const OperandType& out = *source.out;
  if (native(out.dtype) != native(dtype)) {
    fail(ErrorKind::Type, "out has dtype ", out.dtype, ", but the result has ", dtype);
  }
  if (out.shape.size() != shape.size()) {
    fail(ErrorKind::Value, "out has shape ", out.shape, ", but the result has ",
         std::ranges::all_of(shape, &Int::known) ? to_text(shape) : text(shape.size(), " axes"));
  }
  Int matches = 1;
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    matches = matches * equal(out.shape[axis], shape[axis]);
  }
  folding.require(matches, ErrorKind::Value, "out has shape ", out.shape, ", but the result has ",
                  shape);
  const auto& buffers = folding.pipeline.buffers;
  return static_cast<int>(std::ranges::find(buffers, Use::Out, &Buffer::use) - buffers.begin());
}

/// Makes the store right for memory that holds negatives or conjugates.
void adapt_to_traits(Lazy& lazy, Store& store, Traits traits) {
  const std::optional<Combine> negated = row_of(store.combine).negated;
  traits.negated = traits.negated && negated.has_value();
  if (traits.negated) store.combine = negated.value_or(store.combine);
  NodeList nodes = lazy.list();
  store.value = apply_traits(nodes, store.value, traits);
}

/// Adds `mask` to `lazy`, over its leading axes, and returns the node of its truth.
int absorb_mask(Lazy& lazy, Lazy mask) {
  mask.root = mask.guarded(mask.converted(mask.root, boolean));
  return lazy.absorb(std::move(mask));
}

/// A variable for how many elements of the mask are true.
Int add_count(Folding& folding, const Lazy& mask) {
  std::vector<Count>& counts = folding.pipeline.counts;
  const auto number = static_cast<int>(counts.size());
  counts.push_back(
      {.variable = Int::variable(folding.source.variables + number, text("count", number)),
       .limit = product(mask.shape)});
  return counts.back().variable;
}

/// Adds the stage that stores `lazy` in a buffer. With a mask, whose count is the last one, it
/// stores only the parts that the mask selects.
void store_whole(Folding& folding, Lazy lazy, std::optional<Lazy> mask, int buffer) {
  const OperandType& type = folding.type_of(buffer);
  Store store{.destination = {.operand = buffer, .dtype = type.dtype},
              .aliased = inspect_destination(type)};
  store.value = lazy.converted(lazy.root, type.dtype);
  adapt_to_traits(lazy, store, type.traits);
  if (mask) {
    store.count = static_cast<int>(folding.pipeline.counts.size()) - 1;
    store.mask_rank = mask->rank();
    store.compact_stride = type.strides[0];
    store.condition = absorb_mask(lazy, std::move(*mask));
  }
  const int dropped = std::max(store.mask_rank - 1, 0);
  for (int axis = store.mask_rank; axis < lazy.rank(); ++axis) {
    add_term(store.destination.form.axes, axis, type.strides[axis - dropped]);
  }
  folding.add_stage(std::move(lazy), std::move(store));
}

/// Compaction handles rows of one axis; an item that is moved in pieces takes that axis.
bool can_compact(const Lazy& lazy, const Lazy& mask) {
  const auto row_axes = std::count_if(lazy.shape.begin() + mask.rank(), lazy.shape.end(),
                                      [](const Int& extent) { return !extent.is(1); });
  return row_axes <= (lazy.dtype().kind == Kind::Opaque ? 0 : 1) && lazy.dtype().size > 0;
}

void fold_read(Folding& folding) {
  const Source& source = folding.source;
  Evaluated evaluated = evaluate(folding, 0, source.postfix.size(), std::nullopt);
  // A backward pass needs the positions, which compaction never lists.
  if (evaluated.mask && (source.open_strides != nullptr ||
                         !can_compact(std::get<Lazy>(evaluated.item), *evaluated.mask))) {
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
    require_addressable(shape, source.dtype.value_or(lazy.dtype()));
    const Int count = add_count(folding, *evaluated.mask);
    if (!source.out) shape[0] = count;
  }
  const int result =
      result_buffer(folding, source.dtype.value_or(lazy.dtype()), shape, evaluated.mask ? 1 : 0);
  folding.pipeline.results = {result};
  folding.pipeline.origin = lazy.lineage.origin;
  store_whole(folding, std::move(lazy), std::move(evaluated.mask), result);
}

Combine combiner(Verb verb) {
  const auto* row =
      std::ranges::find(kCombiners, verb == Verb::Grad ? Verb::Add : verb, &CombineRow::verb);
  if (row == std::end(kCombiners)) internal_error("the verb writes nothing");
  return row->combine;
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
  if (is_complex(dtype) && row_of(combine).compares) {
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
    const Int same = axis < extra ? 0 : equal(extent, shape[axis - extra]);
    folding.require(either(same, folding.may_broadcast(extent)), ErrorKind::Value,
                    "values of shape ", values.shape, " could not be broadcast to shape ", shape);
  }
  folding.place(values, shape, -extra);
}

/// Integers that the destination can't hold become its lowest or highest. Wrapped around, they
/// would win comparisons that they should lose.
int saturated(Lazy& lazy, int value, DType to) {
  const DType from = native(lazy.nodes[value].dtype);
  if (!is_integer(from) || !is_integer(to)) return value;
  NodeList nodes = lazy.list();
  const auto limit = [&](Op op, Combine whose_identity) {
    return nodes.apply(op, value, nodes.constant(identity(whose_identity, native(to)), from));
  };
  const bool narrows = from.size > to.size;
  if (narrows || (from.size == to.size && from.kind != to.kind))
    value = limit(Op::Minimum, Combine::Min);
  if (narrows && from.kind == Kind::Int) value = limit(Op::Maximum, Combine::Max);
  return value;
}

/// The buffer that a write goes to. The array's shape is all that `Grad` takes of it.
int written_buffer(Folding& folding, int array, Promotable values) {
  const Source& source = folding.source;
  if (source.verb != Verb::Grad && !source.copy) return array;
  const OperandType type = folding.type_of(array);
  if (source.copy) return result_buffer(folding, type.dtype, type.shape);
  const bool adopts = values.strength == Strength::Weak && type.dtype.kind != Kind::Opaque;
  const DType dtype =
      adopts ? promote({native(type.dtype), Strength::Array}, values, type.traits.torch)
             : values.dtype;
  const int result = result_buffer(folding, dtype, type.shape);
  folding.pipeline.buffers[result].zeroed = !source.out;
  return result;
}

/// The stage that gives the destination what it holds before the write, if it needs one.
std::optional<Pipeline::Stage> first_contents(const Folding& folding, int array, int written) {
  const Source& source = folding.source;
  if (source.copy) return copy_stage(folding.pipeline, array, written);
  if (source.verb != Verb::Grad || !source.out) return std::nullopt;
  const OperandType& out = *source.out;
  Pipeline::Stage stage{.extents = out.shape};
  NodeList nodes(stage.nodes);
  stage.stores.push_back(
      {.destination = {.operand = written, .dtype = out.dtype, .form = identity_form(out)},
       .value = apply_traits(nodes, nodes.constant({}, out.dtype), out.traits),
       .aliased = inspect_destination(out)});
  return stage;
}

void fold_write(Folding& folding) {
  const Source& source = folding.source;
  const std::size_t split = expression_start(source.postfix, source.postfix.size());
  Item values = evaluate(folding, split, source.postfix.size(), std::nullopt).applied(folding);
  const Token& first = source.postfix[0];
  const auto refuse = [] {
    fail(ErrorKind::Type, "only subscripts of an array can be written to or have a gradient");
  };
  if (first.type != Token::Type::Operand) refuse();
  const auto array = static_cast<int>(first.value);
  if (folding.type_of(array).traits.role != Role::Array) refuse();

  const int written = written_buffer(folding, array, promotable(values));
  const OperandType type = folding.type_of(written);
  const bool torch = folding.type_of(array).traits.torch;
  // The chain starts from the load alone. Any negation of it is the store's affair.
  Lazy base = folding.load(written);
  base.root = 0;
  base.lineage.rules.dialect = torch ? Dialect::Torch : Dialect::NumPy;
  Evaluated evaluated = evaluate(folding, 0, split, std::move(base));
  if (!std::get<Lazy>(evaluated.item).writable) refuse();

  Store store{.combine = combiner(source.verb), .aliased = inspect_destination(type)};
  if (store.combine != Combine::Set) check_reduction(store.combine, promotable(values), type.dtype);
  if (const auto* literal = std::get_if<Literal>(&values)) {
    values = constant(*literal, type.dtype, std::get<Lazy>(evaluated.item).lineage.torch());
  }
  Lazy value = folding.settle(std::get<Lazy>(std::move(values)), false);

  // One value under a mask needs no positions: the mask becomes the statement's condition.
  if (!product(value.shape).is(1)) evaluated = {std::move(evaluated).applied(folding)};
  Lazy target = std::get<Lazy>(std::move(evaluated.item));
  require_addressable(target.shape, type.dtype);
  broadcast_values(folding, value, target.shape);

  // The chain's own load becomes the destination, and a constant takes its place.
  store.destination = {
      .operand = written, .dtype = type.dtype, .form = target.nodes[target.root].form};
  target.nodes[target.root] = {.op = Op::Constant, .dtype = boolean, .bits = {1, 0}};
  if (evaluated.mask) target.root = absorb_mask(target, std::move(*evaluated.mask));
  if (evaluated.mask || !target.guards.empty()) store.condition = target.guarded(target.root);
  store.value = target.absorb(std::move(value));
  if (row_of(store.combine).compares) store.value = saturated(target, store.value, type.dtype);
  store.value = target.converted(store.value, type.dtype);
  adapt_to_traits(target, store, type.traits);

  Pipeline& pipeline = folding.pipeline;
  if (auto stage = first_contents(folding, array, written))
    pipeline.stages.push_back(std::move(*stage));
  pipeline.results = {written};
  pipeline.origin = array;
  folding.add_stage(std::move(target), std::move(store));
}

}  // namespace

Lazy list_positions(Folding& folding, Lazy mask) {
  if (mask.rank() == 0) mask.shape = {1};
  Lazy positions{.shape = mask.shape};
  positions.add(
      {.op = Op::Coordinate,
       .dtype = i64,
       .form = identity_form({.shape = mask.shape, .strides = dense_strides(mask.shape, 1)})});
  require_addressable(mask.shape, i64);
  const int buffer = folding.pipeline.add({.type = dense(i64, {add_count(folding, mask)}),
                                           .use = Use::Scratch,
                                           .purpose = "positions"});
  store_whole(folding, std::move(positions), std::move(mask), buffer);
  return folding.load(buffer);
}

Pipeline fold(Source source) {
  check_tokens(source.postfix.size());
  Folding folding{.source = source};
  std::vector<Buffer>& buffers = folding.pipeline.buffers;
  buffers.reserve(source.operands.size() + 1);
  for (OperandType& operand : source.operands) buffers.push_back({.type = std::move(operand)});
  if (source.out) buffers.push_back({.type = *source.out, .use = Use::Out});
  source.verb == Verb::Get ? fold_read(folding) : fold_write(folding);
  return std::move(folding.pipeline);
}

}  // namespace indexjit
