// Finds the indices that rise by one along an axis, as `s.positions` and `arange` do.
#pragma once

#include <algorithm>

#include "compiler/passes/program.h"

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

/// The lookups of a form that vary along the axis.
template <class N>
std::vector<BasicTerm<N>> moving_terms(const BasicForm<N>& form, const std::vector<AxisSet>& axes,
                                       int axis) {
  std::vector<BasicTerm<N>> terms;
  std::ranges::copy_if(form.lookups, std::back_inserter(terms),
                       [&](const auto& term) { return (axes[term.id] & axis_bit(axis)) != 0; });
  return terms;
}

/// The nodes that the value and the condition compute with. A guard only asks whether its lookup is
/// void, which a ramp is at neither end.
template <class N>
std::vector<bool> computed_nodes(const BasicStatement<N>& s) {
  std::vector<bool> wanted(s.nodes.size());
  for (const int root : {s.value, s.condition}) {
    if (root >= 0) wanted[root] = true;
  }
  for (std::size_t id = wanted.size(); id-- > 0;) {
    const BasicNode<N>& node = s.nodes[id];
    const bool guards = node.op == Op::Guard && s.nodes[node.b].op == Op::Lookup;
    for (const int input : {node.a, guards ? -1 : node.b, node.c}) {
      if (wanted[id] && input >= 0) wanted[input] = true;
    }
  }
  return wanted;
}

/// Whether there are lookups along the last axis, all of which rise, and vectors can follow every
/// access along it.
template <class N>
bool has_plain_ramps(const BasicStatement<N>& s, const std::vector<AxisSet>& axes) {
  const int axis = s.rank() - 1;
  const auto is_contiguous = [&](const BasicForm<N>& form, DType dtype) {
    const auto terms = moving_terms(form, axes, axis);
    const N stride = form.coefficient(axis);
    return terms.empty() ? stride.is(dtype.size)
                         : terms.size() == 1 && terms[0].coefficient.is(dtype.size) && stride.is(0);
  };
  if (is_long(s) || !looks_up_along(s.nodes, axes, axis)) return false;
  if (s.writes() && !is_contiguous(s.destination.form, s.destination.dtype)) return false;
  const std::vector<bool> rises = rising_nodes(s.nodes, axes, axis);
  const std::vector<bool> computed = computed_nodes(s);
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const BasicNode<N>& node = s.nodes[id];
    if ((axes[id] & axis_bit(axis)) == 0) continue;
    if (row_of(node.op).divides || node.op == Op::Segment) return false;
    if (node.op == Op::Lookup && (!rises[id] || computed[id])) return false;
    if (node.op == Op::Load ? !is_contiguous(node.form, node.dtype)
                            : !moving_terms(node.form, axes, axis).empty())
      return false;
  }
  return true;
}

/// Whether each pass along the last axis scatters to, or checks, a stretch that is long enough for
/// vectors, as in `x[starts[:, None] + arange(n)] += v`.
bool runs_in_stretches(const Statement& statement, const std::vector<AxisSet>& axes);

/// How a scatter writes whose segments each go to a stretch of the destination.
enum class RaggedWrite : std::uint8_t {
  None,
  Overlapping,  ///< Stretches may meet, as in `x[r[s], s.positions] = v`.
  Disjoint,     ///< No two points meet, as in `x[s, s.positions] = v`.
};

/// For a simplified statement whose positions end with that axis.
RaggedWrite ragged_write(const Statement& statement, int axis);

}  // namespace indexjit
