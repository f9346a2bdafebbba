// Folds writes: a chain of subscripts becomes the destination of a store.
#include "compiler/frontend/evaluate.h"
#include "compiler/frontend/stores.h"
#include "compiler/frontend/times.h"

namespace indexjit {
namespace {

Combine combiner(Verb verb) {
  const auto* row =
      std::ranges::find(kCombiners, verb == Verb::Grad ? Verb::Add : verb, &CombineRow::verb);
  if (row == std::end(kCombiners)) internal_error("the verb writes nothing");
  return row->combine;
}

Promotable as_values(const Item& values) {
  const auto* literal = std::get_if<Literal>(&values);
  return literal != nullptr ? Promotable{literal->default_dtype(), Strength::Weak}
                            : Promotable{native(std::get<Lazy>(values).dtype()), Strength::Array};
}

void check_reduction(Combine combine, Promotable values, DType dtype) {
  if (is_time(dtype) && is_time(values.dtype) && row_of(combine).compares) return;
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

[[noreturn]] void refuse_target() {
  fail(ErrorKind::Type, "only subscripts of an array can be written to or have a gradient");
}

/// Times are compared as int64s. For `min` that is all, since NaT is the lowest. For `max` a NaT in
/// the destination is left alone, and a second store sets those among the values.
std::vector<Store> compare_as_integers(Lazy& target, Store store, int old_value) {
  NodeList nodes = target.list();
  store.destination.dtype = i64;
  store.value = nodes.bitcast(store.value, i64);
  if (store.combine == Combine::Min) return {store};
  Store missing = store;
  missing.combine = Combine::Min;
  missing.condition = nodes.both(store.condition, Wire{&nodes, store.value}.is(kNotATime).id);
  store.condition =
      nodes.both(store.condition, (!Wire{&nodes, old_value}.bits_as(i64).is(kNotATime)).id);
  return {store, missing};
}

}  // namespace

/// The array's shape is all that `Grad` takes of it.
int Writes::written_buffer(int array, Combine combine, const Item& values) {
  const auto known = std::ranges::find(destinations_, array, &Destination::array);
  if (known != destinations_.end()) {
    if (known->combine != combine)
      fail(ErrorKind::Value, "several writes to one array must use one operator");
    return known->written;
  }
  const Source& source = folding_.source;
  const OperandType type = folding_.type_of(array);
  int written = source.copy ? result_buffer(folding_, type.dtype, type.shape, array) : array;
  if (source.verb == Verb::Grad) {
    const Promotable upstream = as_values(values);
    const bool adopts = upstream.strength == Strength::Weak && type.dtype.kind != Kind::Opaque;
    const DType dtype = adopts ? promote({native(type.dtype), Strength::Array}, upstream,
                                         folding_.load(array).lineage.promotion())
                               : upstream.dtype;
    written = result_buffer(folding_, dtype, type.shape, array);
    folding_.pipeline.buffers[written].zeroed = !source.out;
  }
  destinations_.push_back({.array = array, .written = written, .combine = combine});
  return written;
}

void Writes::add(Phrase chain, Phrase given, Verb verb, bool subtracts) {
  Item values = evaluate(folding_, given).applied(folding_);
  if (!std::holds_alternative<Literal>(values))
    values = as_array(folding_, std::move(values), "the values");
  const Token& first = folding_.source.postfix[chain.begin];
  if (first.type != Token::Type::Operand) refuse_target();
  const auto array = static_cast<int>(first.value);
  if (folding_.type_of(array).traits.role != Role::Array) refuse_target();

  Store store{.combine = combiner(verb)};
  const int written = written_buffer(array, store.combine, values);
  const OperandType type = folding_.type_of(written);
  const bool torch = folding_.type_of(array).traits.torch;
  // The chain starts from the load alone. Any negation of it is the store's affair.
  Lazy base = folding_.load(written);
  base.root = 0;
  base.lineage.origin = array;
  base.lineage.rules.dialect = torch ? Dialect::Torch : Dialect::NumPy;
  Evaluated evaluated = evaluate(folding_, chain, std::move(base));
  const auto* view = std::get_if<Lazy>(&evaluated.item);
  if (view == nullptr || !view->writable) refuse_target();

  // A derivative writes to no argument, and a batch only to a dense copy.
  store.aliased = folding_.source.open_strides == nullptr && inspect_destination(type);
  if (store.combine != Combine::Set) check_reduction(store.combine, as_values(values), type.dtype);
  if (subtracts && type.dtype == boolean) fail(ErrorKind::Type, "-= is not defined on bool");
  if (const auto* literal = std::get_if<Literal>(&values))
    values = constant(*literal, type.dtype, view->lineage.torch());
  Lazy value = std::get<Lazy>(std::move(values));
  const bool times = is_time(type.dtype) && is_time(value.dtype());
  if (times) value = to_unit(std::move(value), type.dtype);

  // One value under a mask needs no positions: the mask becomes the statement's condition.
  if (!product(value.shape).is(1)) evaluated = {std::move(evaluated).applied(folding_)};
  Lazy target = std::get<Lazy>(std::move(evaluated.item));
  require_addressable(target.shape, type.dtype);
  broadcast_to(folding_, value, target, "values");

  // The chain's own load becomes the destination, and a constant takes its place.
  const Node own = std::exchange(target.nodes[target.root],
                                 {.op = Op::Constant, .dtype = boolean, .bits = {1, 0}});
  store.destination = {.operand = written, .dtype = type.dtype, .form = own.form};
  if (evaluated.mask) target.root = absorb_mask(target, std::move(*evaluated.mask));
  if (evaluated.mask || !target.guards.empty()) store.condition = target.guarded(target.root);
  NodeList nodes = target.list();
  const int present =
      value.present < 0 ? -1 : value.present + static_cast<int>(target.nodes.size());
  store.value = target.absorb(std::move(value));
  store.condition = nodes.both(nodes.both(store.condition, target.present), present);
  if (row_of(store.combine).compares) store.value = saturated(target, store.value, type.dtype);
  store.value = target.converted(store.value, type.dtype);
  if (subtracts) store.value = nodes.apply(Op::Negate, store.value);
  adapt_to_traits(target, store, type.traits);

  std::vector<Store> stores;
  if (times && store.combine != Combine::Set) {
    stores = compare_as_integers(target, std::move(store), nodes.add(own));
  } else {
    stores.push_back(std::move(store));
  }
  pending_.push_back({std::move(target), std::move(stores)});
}

std::vector<int> Writes::finish() {
  Pipeline& pipeline = folding_.pipeline;
  std::vector<int> buffers;
  for (const Destination& each : destinations_) {
    buffers.push_back(each.written);
    if (folding_.source.copy) {
      pipeline.stages.push_back(copy_stage(pipeline, each.array, each.written));
    } else if (folding_.source.verb == Verb::Grad && folding_.source.out) {
      pipeline.stages.push_back(fill_stage(pipeline, each.written, {}));
      pipeline.stages.back().stores[0].aliased = inspect_destination(*folding_.source.out);
    }
  }
  for (auto& [lazy, stores] : pending_) folding_.add_stage(std::move(lazy), std::move(stores));
  return buffers;
}

}  // namespace indexjit
