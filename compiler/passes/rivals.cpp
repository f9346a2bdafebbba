#include "compiler/passes/rivals.h"

namespace indexjit {
namespace {

Wire conjugated(Wire x) { return x.with(x.nodes->conjugate(x.id)); }
Wire same(Wire a, Wire b) { return a.with(a.nodes->same(a.id, b.id)); }

/// The product of all factors, given that of those other than zero. With one zero, it has a
/// gradient.
Wire with_zeros(Wire product, Wire count, Wire zeros) {
  const Wire with_one = product.like(0).unless(count.is(1), product * zeros);
  return with_one.unless(count.is(0), product);
}

/// A type that can count all writers of a buffer's element, and its old value. Vectors of int32
/// keep pace with those of float32.
DType counter_for(const Pipeline& forward, int buffer) {
  std::int64_t left = INT32_MAX - 1;
  for (const Pipeline::Stage& stage : forward.stages) {
    for (const Store& store : stage.stores) {
      if (store.buffer() == buffer && left >= 0) left -= product(stage.extents).value_or(INT64_MAX);
    }
  }
  return left >= 0 ? i32 : i64;
}

}  // namespace

bool may_meet(const Shape& extents, const Form& form) {
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!extents[axis].is(1) && form.coefficient(axis).is(0)) return true;
  }
  return false;
}

Access same_place(const Pipeline& pipeline, const Form& form, int from, int to) {
  const OperandType& target = pipeline.buffers[to].type;
  return {.operand = to,
          .dtype = target.dtype,
          .form = OpenStrides::moved(form, pipeline.buffers[from].type, target)};
}

int Rivals::add_buffer(int like, DType dtype, const char* purpose) {
  return backward_.add({.type = strides_.open_dense(dtype, backward_.buffers[like].type.shape),
                        .use = Buffer::Use::Scratch,
                        .purpose = purpose});
}

Wire Rivals::load(NodeList& nodes, const Form& form, int from, int buffer) {
  return {&nodes, nodes.load(same_place(backward_, form, from, buffer))};
}

void Rivals::initialise(int to, int like,
                        const std::function<Wire(NodeList&, std::optional<Wire>)>& value) {
  const Buffer& buffer = backward_.buffers[like];
  const Form whole = identity_form(buffer.type);
  Pipeline::Stage stage{.extents = buffer.type.shape};
  NodeList nodes(stage.nodes);
  const Wire first =
      value(nodes, buffer.is_new() ? std::nullopt : std::optional(load(nodes, whole, like, like)));
  const Access place = same_place(backward_, whole, like, to);
  stage.stores.push_back({.destination = place, .value = first.as(place.dtype).id});
  backward_.stages.push_back(std::move(stage));
}

void Rivals::replay(int to, int like, Combine how,
                    const std::function<Wire(Wire, const Form&)>& value) {
  for (const Pipeline::Stage& each : forward_.stages) {
    for (const Store& store : each.stores) {
      if (store.buffer() != like || store.combine == Combine::Set) continue;
      Pipeline::Stage stage{.extents = each.extents, .nodes = each.nodes};
      NodeList nodes(stage.nodes);
      const Access place = same_place(backward_, store.destination.form, like, to);
      stage.stores.push_back(
          {.combine = how,
           .destination = place,
           .value = value({&nodes, store.value}, store.destination.form).as(place.dtype).id,
           .condition = store.condition});
      backward_.stages.push_back(std::move(stage));
    }
  }
}

/// Scratch starts as the combiner's identity, which is no candidate and no factor.
const Rivals::Summary& Rivals::summary_of(const Store& store) {
  const int like = store.buffer();
  if (const auto found = summaries_.find(like); found != summaries_.end()) return found->second;
  const DType dtype = native(store.destination.dtype);
  const auto start_at = [&](int to, int number) {
    initialise(to, like, [&](NodeList& nodes, std::optional<Wire> /*old*/) {
      return Wire{&nodes, nodes.whole(number, i64)};
    });
  };
  Summary summary{.result = like, .count = add_buffer(like, counter_for(forward_, like), "count")};
  if (store.combine == Combine::Multiply) {
    summary.result = add_buffer(like, accumulator(dtype), "product");
    summary.zeros = add_buffer(like, accumulator(dtype), "zeros");
    start_at(summary.result, 1);
    replay(summary.result, like, Combine::Multiply,
           [](Wire x, const Form&) { return x.unless(x.is(0), 1); });
    start_at(summary.count, 0);
    replay(summary.count, like, Combine::Add, [](Wire x, const Form&) { return x.is(0); });
    start_at(summary.zeros, 0);
    replay(summary.zeros, like, Combine::Add,
           [](Wire x, const Form&) { return x.unless(!x.is(0), 0); });
    return summaries_[like] = summary;
  }
  if (!backward_.buffers[like].is_new()) {
    summary.result = add_buffer(like, dtype, "extreme");
    initialise(summary.result, like,
               [](NodeList&, std::optional<Wire> old) { return old.value().apply(Op::Detach); });
    replay(summary.result, like, store.combine,
           [](Wire x, const Form&) { return x.apply(Op::Detach); });
  }
  const Form whole = identity_form(backward_.buffers[like].type);
  initialise(summary.count, like, [&](NodeList& nodes, std::optional<Wire> old) {
    return old ? same(*old, load(nodes, whole, like, summary.result))
               : Wire{&nodes, nodes.whole(0, i64)};
  });
  replay(summary.count, like, Combine::Add, [&](Wire x, const Form& form) {
    return same(x, load(*x.nodes, form, like, summary.result));
  });
  return summaries_[like] = summary;
}

/// The condition that a point is written, and by no later one again. A stage of its own first
/// writes each point's number where its value went.
int Rivals::survives(const Pipeline::Stage& stage, const Store& store, NodeList& nodes) {
  const DType dtype = product(stage.extents).value_or(INT64_MAX) <= INT32_MAX ? i32 : i64;
  const Access place = same_place(backward_, store.destination.form, store.buffer(),
                                  add_buffer(store.buffer(), dtype, "writers"));
  const auto number = [&](NodeList& list) {
    return list.cast(list.coordinate(flat_form(stage.extents)), dtype);
  };
  Pipeline::Stage numbering{.extents = stage.extents, .nodes = stage.nodes};
  NodeList own(numbering.nodes);
  numbering.stores.push_back(
      {.destination = place, .value = number(own), .condition = store.condition});
  backward_.stages.push_back(std::move(numbering));
  const int writer = nodes.load(place);
  return nodes.both(store.condition, nodes.apply(Op::Equal, writer, number(nodes)));
}

Share Rivals::part_of_writer(const Pipeline::Stage& stage, const Store& store, NodeList& nodes,
                             Share share) {
  const Gradient kind = row_of(store.combine).gradient;
  const Form& form = store.destination.form;
  if (kind == Gradient::LastWriter && may_meet(stage.extents, form))
    share.condition = survives(stage, store, nodes);
  if (kind != Gradient::Winners && kind != Gradient::Factors) return share;

  const int like = store.buffer();
  const Summary& summary = summary_of(store);
  const DType dtype = native(store.destination.dtype);
  const Wire upstream = Wire{&nodes, share.value}.as(accumulator(dtype));
  const Wire result = load(nodes, form, like, summary.result);
  const Wire count = load(nodes, form, like, summary.count);
  if (kind == Gradient::Winners) {
    share.gate = nodes.both(share.gate, nodes.same(store.value, result.id));
    share.value = (upstream / count.apply(Op::Maximum, 1).as(upstream.dtype())).as(dtype).id;
    return share;
  }
  // The same three, without this factor.
  const Wire own = upstream.with(store.value).as(upstream.dtype());
  const Wire zero = own.is(0);
  const Wire product = result / own.unless(zero, 1);
  const Wire zeros = load(nodes, form, like, summary.zeros);
  const Wire fewer = zeros - own.unless(!zero, 0);
  Wire others = with_zeros(product, count - zero.as(count.dtype()), fewer);
  if (!backward_.buffers[like].is_new())
    others = others * load(nodes, form, like, like).as(upstream.dtype());
  share.value = (upstream * conjugated(others)).as(dtype).id;
  return share;
}

Wire Rivals::part_of_old_value(const Store& store, const Form& place, Wire upstream) {
  const int like = store.buffer();
  const Summary& summary = summary_of(store);
  NodeList& nodes = *upstream.nodes;
  const DType dtype = upstream.dtype();
  const Wire wide = upstream.as(accumulator(dtype));
  const Wire result = load(nodes, place, like, summary.result);
  const Wire count = load(nodes, place, like, summary.count);
  if (store.combine != Combine::Multiply) {
    const Wire lost = !same(load(nodes, place, like, like), result);
    return (wide / count.apply(Op::Maximum, 1).as(wide.dtype())).unless(lost, 0).as(dtype);
  }
  // Memory that holds conjugates has been multiplied by those of the factors.
  const Wire factor = with_zeros(result, count, load(nodes, place, like, summary.zeros));
  return (wide * (backward_.buffers[like].type.traits.conjugated ? factor : conjugated(factor)))
      .as(dtype);
}

}  // namespace indexjit
