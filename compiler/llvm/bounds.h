// Compares indices with the length of their axis, in the fewest instructions that a target has.
#pragma once

#include "compiler/llvm/builder.h"

namespace indexjit::cpu {

/// Truths of which some hold if any index is out of bounds. Only AVX-512 compares unsigned 64-bit
/// lanes, so other vectors gather signs instead, in one register.
Value* outside(Builder& b, Value* index, Value* bound);

/// The same for signed indices that are yet to be widened and wrapped. If nothing else needs that,
/// it is never done. With `by_lane`, each lane gets a truth of its own.
Value* beyond(Builder& b, Value* index, Value* bound, bool wraps, bool by_lane);

}  // namespace indexjit::cpu
