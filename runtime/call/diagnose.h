// Words a failed check as the error that an eager library would have raised first.
#pragma once

#include <span>
#include <string>

#include "compiler/ir/pipeline.h"
#include "templates/executor/outcome.h"

namespace indexjit {

/// `names` are those of the first operands. `check` is null if the outcome has none.
[[noreturn]] void raise_failure(std::span<const std::string> names, const Check* check,
                                const executor::Outcome& outcome);

}  // namespace indexjit
