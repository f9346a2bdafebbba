// Folds a call of a function from the table.
#pragma once

#include "compiler/frontend/folding.h"
#include "compiler/frontend/functions.h"

namespace indexjit {

/// Both take their inputs, one for each of the function's parameters.
Item call(Folding& folding, Function function, std::span<Item> inputs, bool in_index);
Lazy reduce(Folding& folding, Function function, std::span<Item> inputs);

}  // namespace indexjit
