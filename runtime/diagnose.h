// Turns a kernel's failure into the error that an eager library would have raised first.
#pragma once

#include "runtime/prepared.h"

namespace indexjit {

/// `arrays` are in host memory; only those that the checks load from are read.
[[noreturn]] void diagnose(const Request& request, const Prepared& prepared, char* const* arrays);

}  // namespace indexjit
