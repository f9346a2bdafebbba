// What a statement moves between memory and the caches, for the driver to stream and prefetch by.
#pragma once

#include "compiler/passes/specialise.h"

namespace indexjit {

/// Sets the facts `read_bytes`, `fills_in_order`, `arrays` and `fetch_depth`, from the rest of the
/// plan.
void describe_traffic(const Statement& s, const Preferences& preferences, Specialisation& plan);

}  // namespace indexjit
