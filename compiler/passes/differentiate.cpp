#include "compiler/passes/differentiate.h"

#include <algorithm>
#include <list>
#include <set>

#include "compiler/ir/error.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/prune.h"
#include "compiler/passes/rivals.h"

namespace indexjit {
namespace {

using Use = Buffer::Use;

/// Puts `count` blank buffers before the new ones, and returns the first.
int make_room(Pipeline& pipeline, int count) {
  const auto place = std::ranges::find_if(pipeline.buffers, &Buffer::is_new);
  const auto first = static_cast<int>(place - pipeline.buffers.begin());
  pipeline.buffers.insert(place, count, {});
  renumber_buffers(pipeline, [&](int buffer) { return buffer < first ? buffer : buffer + count; });
  return first;
}

/// Whether an access without lookups reaches every element of its buffer.
bool reaches_all(const Shape& extents, const Form& form, const Shape& shape) {
  Int points = 1;
  for (const Term& term : form.axes) points = points * extents[term.id];
  return form.lookups.empty() && points == product(shape);
}

/// For an element of a marked adjoint.
int was_added_to(Wire element) {
  const Wire real = element.as(component(element.dtype()));
  const DType word(Kind::Int, real.dtype().size);
  return (!real.bits_as(word).is(real.like(-0.0).bits_as(word))).id;
}

/// Walks the forward stages in reverse. An adjoint is the buffer that holds a buffer's gradient as
/// far as it is known: at first an upstream, and one of our own once something is added to it.
///
/// An element of scratch that nothing has used must pass on nothing, and zero times a slope can be
/// NaN. So the adjoint of such scratch is *marked*: it starts as -0, and whatever is added makes it
/// something else.
class Reversal {
 public:
  Reversal(const Pipeline& forward, Pipeline& backward, OpenStrides& strides)
      : forward_(forward),
        backward_(backward),
        strides_(strides),
        rivals_(forward, backward, strides),
        adjoints_(backward.buffers.size(), -1) {}

  int& adjoint(int buffer) { return adjoints_[buffer]; }

  /// `before` says which buffers are active as each stage begins.
  void run(const std::vector<Active>& before) {
    // Writes read the arrays as they were at the call, so all are undone before any read is.
    std::list<BackwardStage> waiting;
    for (std::size_t at = forward_.stages.size(); at-- > 0;) {
      const Pipeline::Stage& stage = forward_.stages[at];
      const bool writes = writes_to_caller(forward_, stage);
      if (!writes) finish(waiting);
      BackwardStage& back = waiting.emplace_back(stage, before[writes ? first_write() : at]);
      for (auto store = stage.stores.rbegin(); store != stage.stores.rend(); ++store)
        undo(stage, *store, back, before[at][store->buffer()]);
    }
    finish(waiting);
  }

 private:
  [[nodiscard]] const OperandType& type_of(int buffer) const {
    return backward_.buffers[buffer].type;
  }

  [[nodiscard]] std::size_t first_write() const {
    const auto writes = [&](const Pipeline::Stage& stage) {
      return writes_to_caller(forward_, stage);
    };
    return std::ranges::find_if(forward_.stages, writes) - forward_.stages.begin();
  }

  [[nodiscard]] bool is_first_of_its_kind(const Store& store) const {
    for (const Pipeline::Stage& stage : forward_.stages) {
      for (const Store& each : stage.stores) {
        if (each.buffer() == store.buffer() && each.combine == store.combine)
          return &each == &store;
      }
    }
    return false;
  }

  /// Gives the store's value its share, and leaves the adjoint as that of what was there before.
  void undo(const Pipeline::Stage& stage, const Store& store, BackwardStage& back,
            bool was_active) {
    if (adjoint(store.buffer()) < 0) return;
    if (back.active[store.value])
      back.give(store.value,
                rivals_.part_of_writer(stage, store, back.nodes, upstream_of(back.nodes, store)));
    const Gradient kind = row_of(store.combine).gradient;
    if (!was_active || kind == Gradient::EveryWriter) return;
    if (kind == Gradient::LastWriter) return clear_overwritten(stage, store);
    if (is_first_of_its_kind(store)) keep_old_part(store);
  }

  void finish(std::list<BackwardStage>& waiting) {
    for (auto at = waiting.begin(); at != waiting.end(); ++at) {
      BackwardStage& back = *at;
      back.propagate([&](const Node& load, Share share) { accumulate(back, load, share); },
                     [&](int node, Share share, AxisSet axes) {
                       BackwardStage& narrow = *waiting.emplace(std::next(at), back, axes);
                       narrow.give(node, summed(back, narrow, share, axes));
                     });
      if (!back.stage.stores.empty()) backward_.stages.push_back(std::move(back.stage));
    }
    waiting.clear();
  }

  Share upstream_of(NodeList& nodes, const Store& store) {
    const int upstream = adjoint(store.buffer());
    read_.insert(upstream);
    const Wire loaded{&nodes, nodes.load(same_place(backward_, store.destination.form,
                                                    store.buffer(), upstream))};
    const int value = nodes.cast(apply_traits(nodes, loaded.id, type_of(upstream).traits),
                                 store.destination.dtype);
    Share share{.value = apply_traits(nodes, value, type_of(store.buffer()).traits),
                .condition = store.condition};
    if (marked_.contains(store.buffer())) share.gate = was_added_to(loaded);
    return share;
  }

  /// Sums a share along the axes that `narrow` lacks, and returns what that stage has of it. So the
  /// weight in `a[:, None] * v` gets one dot product, however many arrays its own slopes lead to.
  Share summed(BackwardStage& wide, BackwardStage& narrow, Share share, AxisSet axes) {
    const OperandType type =
        strides_.open_dense(wide.nodes.type_of(share.value), narrow.stage.extents);
    // Otherwise each sum has some term, or is left out later as its terms would have been.
    const bool gates = wide.varies(share.gate, axes);
    const bool marks = gates || wide.may_be_empty(axes);
    const int sums =
        backward_.add({.type = type, .use = Use::Scratch, .zeroed = !marks, .purpose = "gradient"});
    const Access access{.operand = sums, .dtype = type.dtype, .form = identity_form(type)};
    const Wire loaded{&narrow.nodes, narrow.nodes.load(access)};
    Share rest{.value = loaded.id, .condition = share.condition, .gate = share.gate};
    if (marks) {
      backward_.stages.push_back(fill_stage(backward_, sums, identity(Combine::Add, type.dtype)));
      share.value = (Wire{&wide.nodes, share.value} + 0.0).id;
    }
    if (gates) {
      share.value = wide.gated(share, -0.0);
      rest.gate = was_added_to(loaded);
    } else if (marks) {
      rest.condition = narrow.nodes.both(rest.condition, was_added_to(loaded));
    }
    wide.stage.stores.push_back({.combine = Combine::Add,
                                 .destination = access,
                                 .value = share.value,
                                 .condition = share.condition});
    return rest;
  }

  int new_adjoint(int buffer) {
    return adjoint(buffer) = backward_.add(
               {.type = strides_.open_dense(native(type_of(buffer).dtype), type_of(buffer).shape),
                .use = Use::Scratch,
                .purpose = "gradient"});
  }

  /// Gives the buffer a new adjoint, which starts as a copy of its old one.
  int copy_adjoint(int buffer) {
    const int old = adjoint(buffer);
    const int copy = new_adjoint(buffer);
    backward_.stages.push_back(copy_stage(backward_, old, copy));
    return copy;
  }

  void accumulate(BackwardStage& back, const Node& load, Share share) {
    const auto buffer = static_cast<int>(load.operand.value());
    const Shape& extents = back.stage.extents;
    const bool first = adjoint(buffer) < 0;
    const bool all =
        first && share.condition < 0 && reaches_all(extents, load.form, type_of(buffer).shape);
    const bool fills_it = all && !may_meet(extents, load.form);
    const bool marks = first && (!all || share.gate >= 0) && backward_.buffers[buffer].is_new() &&
                       is_inexact(load.dtype);
    if (marks) marked_.insert(buffer);
    if (first) {
      const int own = new_adjoint(buffer);
      backward_.buffers[own].zeroed = !fills_it && !marks;
      if (marks && !fills_it)
        backward_.stages.push_back(
            fill_stage(backward_, own, identity(Combine::Add, type_of(own).dtype)));
    } else if (!backward_.buffers[adjoint(buffer)].is_new() || read_.contains(adjoint(buffer))) {
      copy_adjoint(buffer);
    }
    if (load.dtype.kind == Kind::Opaque && !(fills_it && is_float8(load.dtype))) {
      back.stage.requirements.push_back(
          {.holds = 0,
           .kind = ErrorKind::Type,
           .pieces = {text("arithmetic is not defined on ", load.dtype)}});
    }
    const bool marked = marked_.contains(buffer);
    if (marked) share.value = (Wire{&back.nodes, share.value} + 0.0).id;
    back.stage.stores.push_back(
        {.combine = fills_it ? Combine::Set : Combine::Add,
         .destination = same_place(backward_, load.form, buffer, adjoint(buffer)),
         .value = apply_traits(back.nodes, back.gated(share, marked ? -0.0 : 0.0),
                               type_of(buffer).traits),
         .condition = share.condition});
  }

  /// What a store has overwritten has no part in the result.
  void clear_overwritten(const Pipeline::Stage& forward, const Store& store) {
    const int cleared = copy_adjoint(store.buffer());
    Pipeline::Stage stage{.extents = forward.extents, .nodes = forward.nodes};
    stage.stores.push_back(
        {.destination = same_place(backward_, store.destination.form, store.buffer(), cleared),
         .value = NodeList(stage.nodes).constant({}, type_of(cleared).dtype),
         .condition = store.condition});
    backward_.stages.push_back(std::move(stage));
  }

  void keep_old_part(const Store& store) {
    const int buffer = store.buffer();
    const int upstream = adjoint(buffer);
    const int own = new_adjoint(buffer);
    const Form whole = identity_form(type_of(buffer));
    Pipeline::Stage stage{.extents = type_of(buffer).shape};
    NodeList nodes(stage.nodes);
    const int loaded =
        apply_traits(nodes, nodes.load(same_place(backward_, whole, buffer, upstream)),
                     type_of(upstream).traits);
    const Wire part =
        rivals_.part_of_old_value(store, whole, Wire{&nodes, loaded}.as(type_of(own).dtype));
    stage.stores.push_back(
        {.destination = same_place(backward_, whole, buffer, own), .value = part.id});
    backward_.stages.push_back(std::move(stage));
  }

  const Pipeline& forward_;
  Pipeline& backward_;
  OpenStrides& strides_;
  Rivals rivals_;
  std::vector<int> adjoints_;
  std::set<int> marked_;  ///< The buffers whose adjoints are.
  std::set<int> read_;    ///< The adjoints that shares come from, which must stay as they are.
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
      if (!can_have_gradient(store.destination.dtype)) {
        fail(ErrorKind::Runtime, "an operand requires a gradient, but the result has dtype ",
             store.destination.dtype, ", which can't carry one: use torch.no_grad() or detach()");
      }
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
    for (Check& check : stage.checks) check.within = check.covered = false;
    forget_checks(stage.nodes);
    share_nodes(stage);  // The shares of a value that is used twice then meet before they scatter.
  }
  const int first_upstream = make_room(forward, static_cast<int>(forward.results.size()));
  const std::vector<Active> active = trace_activity(forward, wanted);

  // The forward stages run again for the scratch that slopes need, and pruning drops the others.
  Pipeline backward{.buffers = forward.buffers,
                    .stages = forward.stages,
                    .counts = forward.counts,
                    .variables = forward.variables};
  for (Buffer& buffer : backward.buffers) {
    if (buffer.is_new()) buffer.use = Use::Scratch;
  }
  for (Pipeline::Stage& stage : backward.stages) {
    std::erase_if(stage.stores,
                  [&](const Store& store) { return !backward.buffers[store.buffer()].is_new(); });
  }
  Reversal reversal(forward, backward, strides);
  backward.stages.emplace_back();
  int origin = -1;
  for (int at = 0; at < std::ssize(forward.results); ++at) {
    const int result = forward.results[at];
    Buffer& upstream = backward.buffers[first_upstream + at];
    upstream.purpose = "upstream";
    if (!upstreams.empty()) upstream.type = upstreams[at];
    if (result < 0 || upstream.type.traits.role != Role::Array) continue;
    const OperandType& type = forward.buffers[result].type;
    if (!can_have_gradient(type.dtype)) continue;
    if (upstreams.empty()) upstream.type = strides.open_dense(native(type.dtype), type.shape);
    require_same_shape(upstream.type.shape, type.shape, backward.stages.back());
    origin = reversal.adjoint(result) = first_upstream + at;
  }
  reversal.run(active);
  for (const int buffer : wanted) {
    const int gradient = backward.results.emplace_back(reversal.adjoint(buffer));
    if (gradient < 0 || !backward.buffers[gradient].is_new()) continue;
    backward.buffers[gradient].use = Use::Result;
    backward.buffers[gradient].origin = origin;
  }
  return drop_dead_stores(std::move(backward));
}

}  // namespace indexjit
