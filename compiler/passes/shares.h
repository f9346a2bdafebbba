// Carries gradients through the nodes of one stage, from its stores back to its loads.
#pragma once

#include <functional>
#include <map>

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// For each buffer or node, whether it depends on a wanted argument.
using Active = std::vector<bool>;

Active active_nodes(const std::vector<Node>& nodes, const Active& buffers);

/// What a node gets of the upstream, at the points where two truths hold. They travel along, so
/// that a point that took no part contributes nothing, whatever its slopes are.
struct Share {
  int value;
  int condition;  ///< Of the stores and the lookups. It becomes the condition of a store.
  int gate = -1;  ///< Of choices between values. It picks a value in turn, which vectors do faster.
};

/// It starts with the nodes of the forward stage, since slopes need their values. It never moves.
class BackwardStage {
 public:
  BackwardStage(const Pipeline::Stage& forward, const Active& buffers);
  /// One with the nodes of `wide` and no shares, in which the `summed` axes have one point.
  BackwardStage(const BackwardStage& wide, AxisSet summed);
  BackwardStage(const BackwardStage&) = delete;
  BackwardStage& operator=(const BackwardStage&) = delete;

  Pipeline::Stage stage;
  NodeList nodes;
  const Active active;

  void give(int node, Share share);
  /// Passes all shares on, and calls `reach(load, share)` with those that arrive at a load. One
  /// that arrives at a node which is broadcast along some axes may go to `sum(node, share, axes)`
  /// instead.
  void propagate(const std::function<void(const Node&, Share)>& reach,
                 const std::function<void(int, Share, AxisSet)>& sum);
  [[nodiscard]] bool varies(int node, AxisSet along) const;
  [[nodiscard]] bool may_be_empty(AxisSet axes) const;
  /// The share's value where its gate is open, and elsewhere `closed`.
  int gated(const Share& share, double closed);

 private:
  int unless_void(int condition, int node);
  /// The axes that a share of the node is best summed along before it goes on, if any.
  [[nodiscard]] AxisSet axes_to_sum(int node, const Share& share) const;

  std::vector<AxisSet> axes_;
  std::vector<bool> voidable_;
  std::vector<std::vector<Share>> shares_;
  std::map<std::pair<int, int>, int> conditions_;
};

}  // namespace indexjit
