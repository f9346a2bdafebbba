// Finds the scatters whose last axis stays close to one place, as in `x[i[:, None], c] += v`.
#pragma once

#include "compiler/ir/statement.h"

namespace indexjit {

/// The widest stretch of a table that is fetched whole for a row of lookups into it.
inline constexpr std::int64_t kMaxWindow = 1 << 15;

/// Whether so many lookups would touch most of a window's cache lines.
bool fills_window(std::int64_t window_bytes, const Int& lookups);

/// What is left of the destination's offset without the terms that vary along the last axis.
/// Twins keep their lookups, since each has a key of its own. `axes` are the nodes' dependencies.
Form key_of_row(const Statement& statement, const std::vector<AxisSet>& axes);

/// Whether each pass along the last axis scatters by the same indices within a window that it
/// fills, and two such windows are either the same or apart. A pass can then be a row, if its
/// points keep their order. With indices of its own it would lose, since those need a pass of
/// checks first.
bool scatters_in_windows(const Statement& statement, const std::vector<AxisSet>& axes);

}  // namespace indexjit
