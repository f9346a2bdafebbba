// Rewrites a statement into the fewest loops and nodes that mean the same.
#pragma once

#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// The result has at least one axis, and no opaque types. Writes that may meet keep their order;
/// with `aliased`, all writes may.
Statement simplify(Statement statement, bool aliased = false);

/// The same for `explain`, with `exp` and the like as one node each. No back end can run it.
Statement simplify_for_reading(Statement statement, bool aliased = false);

/// Makes `axis`, along which no points meet, the innermost loop.
Statement with_last_axis(Statement statement, int axis);

/// A simplified statement with its loops in that order.
Statement with_axes(Statement statement, const std::vector<int>& order);

/// A simplified sum of complex numbers that are only loaded, as a sum of twice as many reals.
std::optional<Statement> with_parts_as_reals(const Statement& statement);

}  // namespace indexjit
