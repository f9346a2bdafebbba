#include "compiler/passes/shares.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// Along fewer points, going on at each of them costs less than a further stage.
constexpr std::int64_t kMinSummedPoints = 4;
/// The sums may outnumber the elements of an array that is read so many times, as heads do an
/// index's. A weight for every pair of two arrays' elements would take far more memory than those.
constexpr std::int64_t kMostSumsPerElement = 64;

bool passes_on(const Node& node) {
  return node.op == Op::Guard || node.op == Op::When || node.op == Op::Fill;
}

Shape without(Shape extents, AxisSet axes) {
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if ((axes & axis_bit(axis)) != 0) extents[axis] = 1;
  }
  return extents;
}

}  // namespace

Active active_nodes(const std::vector<Node>& nodes, const Active& buffers) {
  Active active(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const bool a = node.a >= 0 && active[node.a];
    const bool b = node.b >= 0 && active[node.b];
    if (node.op == Op::Fill && b)
      fail(ErrorKind::Runtime, "fill_value has no gradient: detach() it");
    active[id] = node.op == Op::Load ? buffers[node.operand.value()]
                 : passes_on(node)   ? a
                                     : (a || b) && row_of(node.op).derivative != nullptr;
  }
  return active;
}

BackwardStage::BackwardStage(const Pipeline::Stage& forward, const Active& buffers)
    : stage{.extents = forward.extents, .nodes = forward.nodes},
      nodes(stage.nodes),
      active(active_nodes(forward.nodes, buffers)),
      axes_(dependencies(forward.nodes)),
      voidable_(voidable(forward.nodes)),
      shares_(forward.nodes.size()) {}

BackwardStage::BackwardStage(const BackwardStage& wide, AxisSet summed)
    : stage{.extents = without(wide.stage.extents, summed), .nodes = wide.stage.nodes},
      nodes(stage.nodes),
      active(wide.active),
      axes_(wide.axes_),
      voidable_(wide.voidable_),
      shares_(wide.shares_.size()) {}

bool BackwardStage::varies(int node, AxisSet along) const {
  return node >= 0 && (dependencies(stage.nodes)[node] & along) != 0;
}

AxisSet BackwardStage::axes_to_sum(int node, const Share& share) const {
  AxisSet axes = 0;
  for (int axis = 0; axis < std::ssize(stage.extents); ++axis) {
    if (!stage.extents[axis].is(1)) axes |= axis_bit(axis) & ~axes_[node];
  }
  const DType dtype = nodes.type_of(node);
  if (axes == 0 || (dtype != f32 && dtype != f64) ||
      product(without(stage.extents, ~axes)).value_or(kMinSummedPoints) < kMinSummedPoints)
    return 0;
  // The store into an array's gradient is such a sum already, unless it scatters.
  while (nodes[node].op == Op::Cast || passes_on(nodes[node])) node = nodes[node].a;
  if (nodes[node].op == Op::Load && nodes[node].form.lookups.empty()) return 0;
  const auto bounds_sums = [&](const Node& load) {
    AxisSet spanned = axes;
    for (const Term& term : load.form.axes) spanned |= axis_bit(term.id);
    return load.op == Op::Load &&
           product(without(stage.extents, spanned)).value_or(INT64_MAX) <= kMostSumsPerElement;
  };
  // One mark in each sum can stand for a gate, or for there being no points, but not for more.
  const bool markable =
      !varies(share.condition, axes) && !(varies(share.gate, axes) && may_be_empty(axes));
  return markable && std::ranges::any_of(stage.nodes, bounds_sums) ? axes : 0;
}

bool BackwardStage::may_be_empty(AxisSet axes) const {
  return !product(without(stage.extents, ~axes)).known();
}

int BackwardStage::gated(const Share& share, double closed) {
  if (share.gate < 0) return share.value;
  const int gate = nodes.settled(share.gate);
  const DType dtype = nodes.type_of(share.value);
  return nodes.select(
      gate, share.value,
      dtype.kind == Kind::Opaque ? nodes.constant({}, dtype) : nodes.real(closed, dtype));
}

void BackwardStage::give(int node, Share share) {
  const auto same = std::ranges::find(shares_[node], share.condition, &Share::condition);
  if (same == shares_[node].end()) return shares_[node].push_back(share);
  if (same->gate != share.gate) {
    same->value = gated(*same, 0);
    share.value = gated(share, 0);
    const int first = nodes.settled(same->gate);
    same->gate = nodes.either(first, nodes.settled(share.gate));
  }
  same->value = nodes.apply(Op::Add, same->value, share.value);
}

void BackwardStage::propagate(const std::function<void(const Node&, Share)>& reach,
                              const std::function<void(int, Share, AxisSet)>& sum) {
  for (auto id = static_cast<int>(shares_.size()); id-- > 0;) {
    const Node node = nodes[id];
    const OpRow& row = row_of(node.op);
    for (Share share : shares_[id]) {
      if (const AxisSet axes = axes_to_sum(id, share); axes != 0) {
        sum(id, share, axes);
      } else if (node.op == Op::Load) {
        for (const Term& term : node.form.lookups)
          share.condition = unless_void(share.condition, term.id);
        reach(node, share);
      } else if (node.op == Op::Guard) {
        give(node.a, {share.value, unless_void(share.condition, node.b), share.gate});
      } else if (node.op == Op::When) {
        give(node.a, {share.value, share.condition, nodes.both(share.gate, node.b)});
      } else if (node.op == Op::Fill) {  // Guards follow, for all that can void its input.
        give(node.a, share);
      } else {
        for (const int input : {0, 1}) {
          const int to = input == 0 ? node.a : node.b;
          if (to < 0 || !active[to]) continue;
          const int gate =
              row.gate != nullptr ? nodes.both(share.gate, row.gate(nodes, id, input)) : share.gate;
          give(to, {row.derivative(nodes, id, input, share.value), share.condition, gate});
        }
      }
    }
  }
}

int BackwardStage::unless_void(int condition, int node) {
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

}  // namespace indexjit
