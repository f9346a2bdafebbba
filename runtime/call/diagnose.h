// Words a failed check as the error that an eager library would have raised first.
#pragma once

#include "runtime/call/routine.h"

namespace indexjit {

/// `check` is null if the outcome has none.
[[noreturn]] void raise_failure(const Request& request, const Check* check,
                                const executor::Outcome& outcome);

}  // namespace indexjit
