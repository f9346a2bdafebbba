// Turns a kernel's failure into the error that an eager library would have raised first.
#pragma once

#include "runtime/prepared.h"

namespace indexjit {

/// `arrays` are in host memory; only those that the checks load from are read.
[[noreturn]] void diagnose(const Request& request, const Prepared& prepared, char* const* arrays);

/// Raises the error of `prepared.checks[at]`, which fails first at `position`, on `index` if it is
/// a lookup.
[[noreturn]] void raise_failure(const Request& request, const Prepared& prepared, std::size_t at,
                                std::int64_t position, __int128 index);

}  // namespace indexjit
