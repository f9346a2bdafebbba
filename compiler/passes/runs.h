// Where the runs of a reduction end. That decides how it rounds, so the interpreter and the
// compiled kernel both ask here.
#pragma once

#include <optional>

#include "compiler/passes/program.h"

namespace indexjit {

/// The loads of the index arrays, if the key moves along the position axis only with those, and if
/// each is contiguous and is taken as it is. A run then ends where one of them changes, which shows
/// without a check. Otherwise it ends where the key does.
std::optional<std::vector<int>> plain_indices(const Program& program);

}  // namespace indexjit
