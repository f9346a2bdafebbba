// Lists the segment of each position of a block, for a loop that takes its positions one by one.
// Following the offsets there would mispredict a branch at the end of each segment.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// As `Nest::for_each_stretch`. If the program has a `numbered` node, the spans are blocks whose
/// scopes load that from a list, so `body` must work out no value outside its span.
void for_each_numbered_block(Nest& nest, llvm::function_ref<void(const Span&)> body);

}  // namespace indexjit::cpu
