// Goes from one true bit of a condition to the next, so that no branch depends on a single truth,
// and no other position's values are read.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// The truths that are gathered into one word.
inline constexpr int kWordLanes = 64;

/// How many of the points are written.
Value* truths_of(Builder& b, const Scope& points);

/// Whether vectors can work out the condition with plain loads, as the loops below need.
bool has_plain_condition(const Nest& nest);

/// Calls `body` for the positions whose condition holds. Returns where the last whole word ends.
Value* for_each_chosen_row(Nest& nest, const Span& span, Body body);
/// The same for single elements. Few of their misses would overlap, with so many truths between
/// them, so a batch is prefetched first.
Value* for_each_chosen_element(Nest& nest, const Span& span, Body body);

}  // namespace indexjit::cpu
