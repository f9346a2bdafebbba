// Folds the operations and elementwise functions that users write: their types, and their
// broadcasting.
#pragma once

#include "compiler/frontend/joint.h"

namespace indexjit {

/// Takes its inputs, as many as the operation has.
Item arithmetic(Folding& folding, Op op, std::span<Item> inputs, bool in_index);

Lazy where(Folding& folding, std::span<Item> inputs, bool in_index);
Lazy clip(Folding& folding, std::span<Item> inputs, bool in_index);
Item power(Folding& folding, Item base, const Item& exponent, bool in_index);
Lazy astype(Folding& folding, Item item, DType dtype, bool in_index);

}  // namespace indexjit
