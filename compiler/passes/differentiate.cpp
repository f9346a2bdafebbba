#include "compiler/passes/differentiate.h"

#include <algorithm>
#include <map>

#include "compiler/ir/error.h"
#include "compiler/passes/prune.h"

namespace indexjit {
namespace {

using Use = Buffer::Use;

/// For each buffer or node, whether it depends on a wanted argument.
using Active = std::vector<bool>;

/// Puts `count` blank buffers before the new ones, and returns the first.
int make_room(Pipeline& pipeline, int count) {
  const auto place = std::ranges::find_if(pipeline.buffers, &Buffer::is_new);
  const auto first = static_cast<int>(place - pipeline.buffers.begin());
  pipeline.buffers.insert(place, count, {});
  const auto moved = [&](std::int64_t buffer) { return buffer < first ? buffer : buffer + count; };
  for (Pipeline::Stage& stage : pipeline.stages) {
    for (Node& node : stage.nodes) {
      if (node.op == Op::Load) node.operand = moved(node.operand.value());
    }
    for (Store& store : stage.stores) store.destination.operand = moved(store.buffer());
  }
  for (int& result : pipeline.results) result = static_cast<int>(moved(result));
  return first;
}

Active active_nodes(const std::vector<Node>& nodes, const Active& buffers) {
  Active active(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const bool a = node.a >= 0 && active[node.a];
    const bool b = node.b >= 0 && active[node.b];
    if (node.op == Op::Fill && b)
      fail(ErrorKind::Runtime, "fill_value has no gradient: detach() it");
    active[id] = node.op == Op::Load ? buffers[node.operand.value()]
                 : node.op == Op::Guard || node.op == Op::Fill
                     ? a
                     : (a || b) && row_of(node.op).derivative != nullptr;
  }
  return active;
}

void require_gradient(const Store& store) {
  if (row_of(store.combine).gradient == Gradient::Refused) {
    fail(ErrorKind::Runtime, row_of(store.combine).name,
         " has no gradient, but an operand requires one: use torch.no_grad() or detach(); get, "
         "set, add and grad are differentiable");
  }
  if (!can_have_gradient(store.destination.dtype)) {
    fail(ErrorKind::Runtime, "an operand requires a gradient, but the result has dtype ",
         store.destination.dtype, ", which can't carry one: use torch.no_grad() or detach()");
  }
}

/// Whether two points of the stage may reach the same element through `form`.
bool may_meet(const Shape& extents, const Form& form) {
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!extents[axis].is(1) && form.coefficient(axis).is(0)) return true;
  }
  return false;
}

/// What a node gets of the upstream, at the points where the condition holds. The condition travels
/// along, so that a point that took no part is skipped and not multiplied by zero.
struct Share {
  int value;
  int condition;
};

/// The stage that carries shares from a stage's stores back to its loads. It starts with the same
/// nodes, since slopes need their values.
class BackwardStage {
 public:
  explicit BackwardStage(const Pipeline::Stage& forward)
      : stage{.extents = forward.extents, .nodes = forward.nodes},
        nodes(stage.nodes),
        voidable_(voidable(forward.nodes)),
        shares_(forward.nodes.size()) {}

  Pipeline::Stage stage;
  NodeList nodes;

  void give(int node, Share share) {
    const auto same = std::ranges::find(shares_[node], share.condition, &Share::condition);
    if (same == shares_[node].end()) return shares_[node].push_back(share);
    same->value = nodes.apply(Op::Add, same->value, share.value);
  }

  /// Passes all shares on, and calls `reach(load, share)` with those that arrive at a load.
  void propagate(const Active& active, auto reach) {
    for (auto id = static_cast<int>(shares_.size()); id-- > 0;) {
      const Node node = nodes[id];
      for (Share share : shares_[id]) {
        if (node.op == Op::Load) {
          for (const Term& term : node.form.lookups)
            share.condition = unless_void(share.condition, term.id);
          reach(node, share);
        } else if (node.op == Op::Guard) {
          give(node.a, {share.value, unless_void(share.condition, node.b)});
        } else if (node.op == Op::Fill) {  // Guards follow, for all that can void its input.
          give(node.a, share);
        } else {
          for (const int input : {0, 1}) {
            const int to = input == 0 ? node.a : node.b;
            if (to < 0 || !active[to]) continue;
            give(to, {row_of(node.op).derivative(nodes, id, input, share.value), share.condition});
          }
        }
      }
    }
  }

 private:
  int unless_void(int condition, int node) {
    if (!voidable_[node]) return condition;
    for (int at = condition; at >= 0 && nodes[at].op == Op::Guard; at = nodes[at].a) {
      if (nodes[at].b == node) return condition;
    }
    const auto [entry, added] = conditions_.try_emplace({condition, node});
    if (added) {
      entry->second =
          nodes.apply(Op::Guard, condition >= 0 ? condition : nodes.constant({1}, boolean), node);
    }
    return entry->second;
  }

  std::vector<bool> voidable_;
  std::vector<std::vector<Share>> shares_;
  std::map<std::pair<int, int>, int> conditions_;
};

/// Walks the forward stages in reverse. An adjoint is the buffer that holds a buffer's gradient as
/// far as it is known: at first an upstream, and one of our own once something is added to it.
class Reversal {
 public:
  Reversal(Pipeline& backward, OpenStrides& strides)
      : backward_(backward), strides_(strides), adjoints_(backward.buffers.size(), -1) {}

  int& adjoint(int buffer) { return adjoints_[buffer]; }

  /// `before` says which buffers are active as the stage begins.
  void reverse(const Pipeline::Stage& forward, const Active& before) {
    const Active active = active_nodes(forward.nodes, before);
    BackwardStage back(forward);
    for (auto store = forward.stores.rbegin(); store != forward.stores.rend(); ++store) {
      const int upstream = adjoint(store->buffer());
      if (upstream < 0) continue;
      const bool overwrites = row_of(store->combine).gradient == Gradient::LastWriter;
      if (active[store->value]) {
        const bool contested = overwrites && may_meet(forward.extents, store->destination.form);
        back.give(store->value,
                  {load_upstream(back.nodes, *store, upstream),
                   contested ? survives(forward, *store, back.nodes) : store->condition});
      }
      if (overwrites && before[store->buffer()]) clear_overwritten(forward, *store);
    }
    back.propagate(active, [&](const Node& load, Share share) { accumulate(back, load, share); });
    if (!back.stage.stores.empty()) backward_.stages.push_back(std::move(back.stage));
  }

 private:
  [[nodiscard]] const OperandType& type_of(int buffer) const {
    return backward_.buffers[buffer].type;
  }

  /// The place in `to` of the element that `form` reaches in `from`.
  [[nodiscard]] Access same_place(const Form& form, int from, int to) const {
    return {.operand = to,
            .dtype = type_of(to).dtype,
            .form = OpenStrides::moved(form, type_of(from), type_of(to))};
  }

  static int load(NodeList& nodes, Access access) {
    return nodes.add({.op = Op::Load,
                      .dtype = access.dtype,
                      .operand = access.operand,
                      .form = std::move(access.form)});
  }

  int load_upstream(NodeList& nodes, const Store& store, int upstream) {
    int value = load(nodes, same_place(store.destination.form, store.buffer(), upstream));
    value =
        nodes.cast(apply_traits(nodes, value, type_of(upstream).traits), store.destination.dtype);
    return apply_traits(nodes, value, type_of(store.buffer()).traits);
  }

  /// Gives the buffer a new adjoint, which starts as a copy of its old one if it has one.
  int renew_adjoint(int buffer, bool zeroed) {
    const OperandType type = dense(native(type_of(buffer).dtype), type_of(buffer).shape);
    const int old = adjoint(buffer);
    adjoint(buffer) = backward_.add({.type = strides_.open(type),
                                     .use = Use::Scratch,
                                     .zeroed = zeroed && old < 0,
                                     .purpose = "gradient"});
    if (old >= 0) backward_.stages.push_back(copy_stage(backward_, old, adjoint(buffer)));
    return adjoint(buffer);
  }

  void accumulate(BackwardStage& back, const Node& load, Share share) {
    const auto buffer = static_cast<int>(load.operand.value());
    const Shape& extents = back.stage.extents;
    const bool first = adjoint(buffer) < 0;
    const bool fills_it = first && share.condition < 0 && load.form.lookups.empty() &&
                          !may_meet(extents, load.form) &&
                          product(extents) == product(type_of(buffer).shape);
    if (first || !backward_.buffers[adjoint(buffer)].is_new()) renew_adjoint(buffer, !fills_it);
    if (load.dtype.kind == Kind::Opaque) {
      back.stage.requirements.push_back(
          {.holds = 0,
           .kind = ErrorKind::Type,
           .pieces = {text("arithmetic is not defined on ", load.dtype)}});
    }
    back.stage.stores.push_back(
        {.combine = fills_it ? Combine::Set : Combine::Add,
         .destination = same_place(load.form, buffer, adjoint(buffer)),
         .value = apply_traits(back.nodes, share.value, type_of(buffer).traits),
         .condition = share.condition});
  }

  /// What a store has overwritten has no part in the result.
  void clear_overwritten(const Pipeline::Stage& forward, const Store& store) {
    const int cleared = renew_adjoint(store.buffer(), false);
    Pipeline::Stage stage{.extents = forward.extents, .nodes = forward.nodes};
    stage.stores.push_back(
        {.destination = same_place(store.destination.form, store.buffer(), cleared),
         .value = NodeList(stage.nodes).constant({}, type_of(cleared).dtype),
         .condition = store.condition});
    backward_.stages.push_back(std::move(stage));
  }

  /// The condition that a point is written, and by no later one again. A stage of its own first
  /// writes each point's number where its value went.
  int survives(const Pipeline::Stage& forward, const Store& store, NodeList& nodes) {
    const bool narrow = product(forward.extents).value_or(INT64_MAX) <= INT32_MAX;
    // Opened as reals of the same size, since the strides of integers stay closed.
    OperandType type = strides_.open(dense(narrow ? f32 : f64, type_of(store.buffer()).shape));
    type.dtype = narrow ? i32 : i64;
    const int writers = backward_.add({.type = type, .use = Use::Scratch, .purpose = "writers"});
    const Access place = same_place(store.destination.form, store.buffer(), writers);
    const auto number = [&](NodeList& list) {
      const Form flat =
          identity_form({.shape = forward.extents, .strides = dense_strides(forward.extents, 1)});
      return list.cast(list.add({.op = Op::Coordinate, .dtype = i64, .form = flat}), type.dtype);
    };
    Pipeline::Stage stage{.extents = forward.extents, .nodes = forward.nodes};
    NodeList own(stage.nodes);
    stage.stores.push_back(
        {.destination = place, .value = number(own), .condition = store.condition});
    backward_.stages.push_back(std::move(stage));

    const int writer = load(nodes, place);
    const int lost = nodes.cast(nodes.apply(Op::Subtract, writer, number(nodes)), boolean);
    const int last = nodes.apply(Op::Subtract, nodes.constant({1}, boolean), lost);
    return store.condition < 0 ? last : nodes.apply(Op::Multiply, store.condition, last);
  }

  Pipeline& backward_;
  OpenStrides& strides_;
  std::vector<int> adjoints_;
};

/// Which buffers are active as each stage begins.
std::vector<Active> trace_activity(const Pipeline& forward, std::span<const int> wanted) {
  std::vector<Active> before{Active(forward.buffers.size())};
  for (const int buffer : wanted) before[0][buffer] = true;
  for (const Pipeline::Stage& stage : forward.stages) {
    Active buffers = before.back();
    const Active nodes = active_nodes(stage.nodes, buffers);
    for (const Store& store : stage.stores) {
      if (!nodes[store.value] && !buffers[store.buffer()]) continue;
      require_gradient(store);
      buffers[store.buffer()] = true;
    }
    before.push_back(std::move(buffers));
  }
  return before;
}

/// Counts are found again, and another thread may have changed a mask since the forward pass.
void require_same_shape(const Shape& upstream, const Shape& result, Pipeline::Stage& stage) {
  Int same = upstream.size() == result.size() ? 1 : 0;
  for (std::size_t axis = 0; axis < result.size() && !same.is(0); ++axis) {
    same = same * equal(upstream[axis], result[axis]);
  }
  Requirement requirement{.holds = same,
                          .kind = ErrorKind::Value,
                          .pieces = {std::string("the upstream has shape "), upstream,
                                     std::string(", but the result has "), result}};
  if (same.is(0)) fail(requirement.kind, requirement.message());
  if (!same.known()) stage.requirements.push_back(std::move(requirement));
}

}  // namespace

Pipeline differentiate(Pipeline forward, std::span<const int> wanted,
                       std::span<const OperandType> upstreams, OpenStrides& strides) {
  for (Pipeline::Stage& stage : forward.stages) {
    stage.checks.clear();
    forget_checks(stage.nodes);
  }
  const int first_upstream = make_room(forward, static_cast<int>(forward.results.size()));
  const std::vector<Active> active = trace_activity(forward, wanted);

  // The forward stages run again for the scratch that slopes need, and pruning drops the others.
  Pipeline backward{.buffers = forward.buffers,
                    .stages = forward.stages,
                    .counts = forward.counts,
                    .origin = first_upstream};
  for (Buffer& buffer : backward.buffers) {
    if (buffer.is_new()) buffer.use = Use::Scratch;
  }
  for (Pipeline::Stage& stage : backward.stages) {
    std::erase_if(stage.stores,
                  [&](const Store& store) { return !backward.buffers[store.buffer()].is_new(); });
  }
  Reversal reversal(backward, strides);
  backward.stages.emplace_back();
  for (int at = 0; at < std::ssize(forward.results); ++at) {
    const OperandType& result = forward.buffers[forward.results[at]].type;
    OperandType& upstream = backward.buffers[first_upstream + at].type;
    upstream = upstreams.empty() ? strides.open(dense(result.dtype, result.shape)) : upstreams[at];
    require_same_shape(upstream.shape, result.shape, backward.stages.back());
    reversal.adjoint(forward.results[at]) = first_upstream + at;
  }
  for (std::size_t at = forward.stages.size(); at-- > 0;) {
    reversal.reverse(forward.stages[at], active[at]);
  }
  for (const int buffer : wanted) {
    const int gradient = backward.results.emplace_back(reversal.adjoint(buffer));
    if (gradient >= 0 && backward.buffers[gradient].is_new())
      backward.buffers[gradient].use = Use::Result;
  }
  return drop_dead_stores(std::move(backward));
}

}  // namespace indexjit
