// Decides which statements over short segments are worked out in whole vectors, whatever segments
// those cross. A first loop then spreads each segment's values over its points.
#pragma once

#include <algorithm>
#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// What becomes of each node of such a statement.
struct SpreadPlan {
  /// The nodes that the first loop writes to tables, with an entry for each point.
  std::vector<int> spread;
  std::vector<bool> by_segment;  ///< Those, and all that they need.
  /// For a reduction of scalars: the nodes that vectors can't work out, and that are the same in
  /// any segment. A plain loop writes those to tables too.
  std::vector<int> gathered;
  std::vector<bool> by_point;  ///< Those, and all that they need.
  /// The nodes that the second loop works out. It takes the points of a block as one long row.
  std::vector<bool> in_vectors;
};

/// Whether the points of an access follow each other in memory, row after row.
template <class N>
bool is_flat(const BasicForm<N>& form, DType dtype, int axis, int width) {
  return form.coefficient(axis).is(std::int64_t{width} * dtype.size) &&
         (width == 1 || form.coefficient(axis + 1).is(dtype.size));
}

/// What is known of the nodes at points that lie in a segment.
struct Membership {
  std::vector<bool> differs;  ///< From segment to segment, or along the row.
  std::vector<bool> voids;
  std::vector<bool> holds;  ///< It is true, as the test for being in a segment is.

  /// Whether the node has that input only to be void with it, which it never is.
  [[nodiscard]] bool ignores(const auto& node, int input) const {
    return node.op == Op::Guard && input != node.a && !voids[input];
  }
};

/// `row` has the bit of the row's axis, if there is one.
template <class N>
Membership in_a_segment(const std::vector<BasicNode<N>>& nodes, const std::vector<AxisSet>& axes,
                        int walked, AxisSet row) {
  const std::vector<bool> none(nodes.size());
  Membership known{none, none, none};
  known.differs[walked] = true;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const BasicNode<N>& node = nodes[id];
    if (id == walked) continue;
    bool differs = (axes[id] & row) != 0;
    bool voids = node.op == Op::Lookup ? node.mode == Mode::Fill
                 : node.op == Op::When ? !known.holds[node.b]
                                       : row_of(node.op).voids;
    node.for_each_input([&](int input) {
      differs = differs || (known.differs[input] && !known.ignores(node, input));
      voids = voids || known.voids[input];
    });
    known.differs[id] = differs;
    known.voids[id] = voids && node.op != Op::Fill;
    const bool passes_on = node.op == Op::Guard || node.op == Op::When || node.op == Op::Fill;
    known.holds[id] = node.op == Op::Constant ? node.dtype == boolean && node.bits[0].is(1)
                      : node.op == Op::BitAnd ? known.holds[node.a] && known.holds[node.b]
                                              : passes_on && !voids && known.holds[node.a];
  }
  return known;
}

/// For a statement that walks segments along `axis`, with rows of `width` points unless that is 1.
/// `axes` are the nodes' dependencies. There is no plan if vectors can't follow the statement.
template <class N>
std::optional<SpreadPlan> plan_spread(const BasicStatement<N>& s, const std::vector<AxisSet>& axes,
                                      int walked, int axis, int width) {
  const Membership known = in_a_segment(s.nodes, axes, walked, width > 1 ? axis_bit(axis + 1) : 0);
  const auto is_by_point = [&](int id) { return (axes[id] & axis_bit(axis)) != 0; };
  const auto fits_vectors = [&](const BasicNode<N>& node) {
    const auto moves = [&](const auto& term) {
      return known.differs[term.id] || is_by_point(term.id);
    };
    if (std::ranges::any_of(node.form.lookups, moves)) return false;
    if (node.op == Op::Load) return is_flat(node.form, node.dtype, axis, width);
    if (node.op == Op::Coordinate) return width == 1;
    return node.op != Op::Lookup && node.op != Op::Segment && !row_of(node.op).divides;
  };

  std::vector<bool> wanted(s.nodes.size());
  SpreadPlan plan{.by_segment = wanted, .by_point = wanted, .in_vectors = wanted};
  const bool may_gather = width == 1 && !s.destination.form.lookups.empty();
  if (s.value >= 0) wanted[s.value] = true;
  if (s.condition >= 0) wanted[s.condition] = true;
  for (int id = static_cast<int>(s.nodes.size()); id-- > 0;) {
    const BasicNode<N>& node = s.nodes[id];
    const auto need_inputs = [&](std::vector<bool>& needed) {
      node.for_each_input(
          [&](int input) { needed[input] = needed[input] || !known.ignores(node, input); });
    };
    const bool is_gathered = wanted[id] && is_by_point(id) && !fits_vectors(node);
    if (is_gathered) {
      if (!may_gather || known.differs[id] || known.voids[id] || node.dtype.size > 8) return {};
      plan.gathered.push_back(id);
      plan.by_point[id] = true;
    }
    if (plan.by_point[id]) need_inputs(plan.by_point);
    if (node.can_fail() && is_by_point(id) && !plan.by_point[id]) return {};
    plan.by_segment[id] = node.can_fail() && !is_by_point(id);
    if (!wanted[id] || is_gathered) continue;
    if (known.differs[id] && !is_by_point(id)) {
      if (known.voids[id] || node.dtype.size > 8) return {};
      plan.spread.push_back(id);
      plan.by_segment[id] = true;
      continue;
    }
    plan.in_vectors[id] = true;
    need_inputs(wanted);
  }
  plan.by_segment = with_inputs(s.nodes, std::move(plan.by_segment));
  return plan;
}

/// Whether a simplified statement that walks segments can take that form, and gains from it.
/// `in_order` says that its terms would otherwise be summed one by one.
bool gains_from_spread(const Statement& s, const std::vector<AxisSet>& axes, int walked, int axis,
                       bool in_order);

}  // namespace indexjit
