// Finds the statements that can run one segment at a time: sums along an axis, whose segments are
// all of one length, and those over a grouping's offsets.
#pragma once

#include "compiler/ir/statement.h"

namespace indexjit {

/// The `Segment` node whose position is the coordinate of `axis`, or -1.
int segment_along(const Statement& statement, int axis);

/// For a simplified reduction whose keys come in segments, the order of its loops that puts the
/// reduced axes last, or last before a row. Otherwise empty.
std::vector<int> segmented_order(const Statement& statement);

/// Whether it is such a reduction, with its loops in that order.
bool reduces_segments(const Statement& statement, bool has_row);

}  // namespace indexjit
