// What the passes that merge stages share.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// Whether its points are so many that saving a pass repays a kernel of its own.
bool is_large(const Pipeline::Stage& stage);

/// Whether the stage, or one of its checks, loads from the buffer.
bool reads(const Pipeline::Stage& stage, int buffer);

/// Whether a lookup is the number of a segment.
bool is_segment_number(const std::vector<Node>& nodes, int lookup);

/// Whether the node loads from a place of its own for each coordinate of the axis. `axes` are the
/// nodes' dependencies.
bool gathers_along(const std::vector<Node>& nodes, const std::vector<AxisSet>& axes, std::size_t id,
                   int axis);

/// From here on, equal constants count as one node.
void let_constants_merge(std::vector<Node>& nodes);

/// Keeps one of each set of equal nodes, so that equal values have equal ids.
void share_nodes(Pipeline::Stage& stage);

/// Keeps the first of each set of equal checks.
void share_checks(Pipeline::Stage& stage);

/// Whether the two have one iteration space, and the second needs nothing to happen between them.
bool can_join(const Pipeline::Stage& first, const Pipeline::Stage& second);
/// One stage with the stores of both, and with shared nodes.
Pipeline::Stage joined(Pipeline::Stage first, Pipeline::Stage second);

/// A stage for each store, of which the first has the checks.
std::vector<Pipeline::Stage> split_stores(Pipeline::Stage stage);

/// Marks the checks that the stage's only store, whose nodes are shared, turns out to make itself.
void find_checks_within(Pipeline::Stage& stage);

/// Gives the stage a last axis with a point for each of the nodes, and returns the node that has
/// their values in turn.
int add_choice_axis(Pipeline::Stage& stage, std::span<const int> values);
/// Another such node, for the axis that is already there.
int choice_along_last_axis(Pipeline::Stage& stage, std::span<const int> values);

}  // namespace indexjit
