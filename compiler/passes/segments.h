// Finds the statements that can run one segment at a time: sums along an axis, whose segments are
// all of one length, and those over a grouping's offsets.
#pragma once

#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// The `Segment` node whose position is the coordinate of `axis`, or -1.
int segment_along(const Statement& statement, int axis);
/// The same, if a kernel had best list its values first; see compiler/llvm/numbering.h.
int segment_to_list(const Statement& s, int axis, bool scatters);

/// For a simplified reduction whose keys come in segments, the order of its loops that puts the
/// reduced axes last, or last before a row. Otherwise empty.
std::vector<int> segmented_order(const Statement& statement);

/// A complex sum through an index as a sum of rows of two reals, which the segmented loop can take.
std::optional<Statement> with_parts_as_row(Statement statement);

/// Whether it is such a reduction, with its loops in that order.
bool reduces_segments(const Statement& statement, bool has_row);

/// Whether each of several totals is that of the last axis, which is too short to be worth cutting.
bool reduces_rows(const Statement& statement);

/// For a reduction of segments or of rows: whether it has one segment for each element of a
/// destination that has a `Start`.
bool reaches_every_total(const Statement& statement);

/// Whether the value or the condition depends on which segment a point is in. `segment` is a node.
bool uses_segment_number(const Statement& statement, int segment);

}  // namespace indexjit
