#include "compiler/passes/shares.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {

Active active_nodes(const std::vector<Node>& nodes, const Active& buffers) {
  Active active(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    const bool a = node.a >= 0 && active[node.a];
    const bool b = node.b >= 0 && active[node.b];
    if (node.op == Op::Fill && b)
      fail(ErrorKind::Runtime, "fill_value has no gradient: detach() it");
    const bool passes_on = node.op == Op::Guard || node.op == Op::When || node.op == Op::Fill;
    active[id] = node.op == Op::Load ? buffers[node.operand.value()]
                 : passes_on         ? a
                                     : (a || b) && row_of(node.op).derivative != nullptr;
  }
  return active;
}

BackwardStage::BackwardStage(const Pipeline::Stage& forward, const Active& buffers)
    : stage{.extents = forward.extents, .nodes = forward.nodes},
      nodes(stage.nodes),
      active(active_nodes(forward.nodes, buffers)),
      voidable_(voidable(forward.nodes)),
      shares_(forward.nodes.size()) {}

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

void BackwardStage::propagate(const std::function<void(const Node&, Share)>& reach) {
  for (auto id = static_cast<int>(shares_.size()); id-- > 0;) {
    const Node node = nodes[id];
    const OpRow& row = row_of(node.op);
    for (Share share : shares_[id]) {
      if (node.op == Op::Load) {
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
