// Replaces operations by the cheaper ones that their rows in the table offer, once for all back
// ends.
#pragma once

#include "compiler/ir/statement.h"

namespace indexjit {

/// Leaves the nodes that it has replaced for pruning. With `keeps_functions`, it replaces only what
/// no user would have written.
Statement expand_operations(Statement statement, bool keeps_functions = false);

/// Whether that makes a difference.
bool has_expanded_functions(const Statement& statement);

}  // namespace indexjit
