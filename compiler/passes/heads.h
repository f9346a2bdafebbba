// Joins the heads of a row into one row, so that a reduction over segments passes over its
// positions once, and not once for each head. In `sum(a[:, :, None] * v[src], by=g)`, `a` is then
// looked up by the column's head.
#pragma once

#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// For a simplified reduction whose last two axes are heads and their columns, in any array that
/// has the second: the statement with one axis for both, and with its `head` set.
std::optional<Statement> join_heads(const Statement& statement);

}  // namespace indexjit
