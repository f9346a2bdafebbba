// Finds the indices that rise by one along an axis, as `s.positions` and `arange` do.
#pragma once

#include <algorithm>

#include "compiler/ir/statement.h"

namespace indexjit {

/// Which nodes rise by one along the axis; for a lookup, as long as its index is plainly in bounds.
/// `axes` are the nodes' dependencies.
template <class N>
std::vector<bool> rising_nodes(const std::vector<BasicNode<N>>& nodes,
                               const std::vector<AxisSet>& axes, int axis) {
  const auto varies = [&](int id) { return (axes[id] & axis_bit(axis)) != 0; };
  std::vector<bool> rises(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const BasicNode<N>& node = nodes[id];
    const auto keeps = [&](int ramp, int other) { return rises[ramp] && !varies(other); };
    if (node.op == Op::Coordinate) {
      rises[id] = node.form.coefficient(axis).is(1) &&
                  std::ranges::none_of(node.form.lookups, varies, &BasicTerm<N>::id);
    } else if (node.op == Op::Add) {
      rises[id] = keeps(node.a, node.b) || keeps(node.b, node.a);
    } else if (node.op == Op::Subtract || node.op == Op::When || node.op == Op::Guard) {
      rises[id] = keeps(node.a, node.b);
    } else if (node.op == Op::Lookup) {
      rises[id] = rises[node.a];
    }
  }
  return rises;
}

/// How a scatter writes whose segments each go to a stretch of the destination.
enum class RaggedWrite : std::uint8_t {
  None,
  Overlapping,  ///< Stretches may meet, as in `x[r[s], s.positions] = v`.
  Disjoint,     ///< No two points meet, as in `x[s, s.positions] = v`.
};

/// For a simplified statement whose positions end with that axis.
RaggedWrite ragged_write(const Statement& statement, int axis);

}  // namespace indexjit
