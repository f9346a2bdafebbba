// Statements as text, for `explain` and for tests.
#pragma once

#include <span>
#include <string>

#include "compiler/ir/statement.h"

namespace indexjit {

/// One indented line per node. Offsets are in bytes, and `names` holds a name for each operand.
std::string print(const Statement& statement, std::span<const std::string> names);

std::string_view to_text(Mode mode);

}  // namespace indexjit
