// Replaces operations by the cheaper ones that their rows in the table offer, once for all back
// ends.
#pragma once

#include "compiler/ir/statement.h"

namespace indexjit {

/// Leaves the nodes that it has replaced for pruning.
Statement expand_operations(Statement statement);

}  // namespace indexjit
