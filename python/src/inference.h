// What can be known of a recipe from its arguments' types, whose extents may be symbolic.
#pragma once

#include "python/src/support.h"
#include "runtime/api/recipe.h"

namespace indexjit::python {

/// Each of `types` is `(dtype, shape)` for an array, `(None, value)` for a symbolic integer, or a
/// number. The arrays are PyTorch's if `jax` is `Jax::No`.
struct TypedRecipe {
  const Recipe& recipe;
  nb::sequence types;
  Jax jax;
};

/// Each result's dtype and shape, or None if two symbolic extents turn out to differ. `operations`
/// has the host's function for each operation of a formula. With `broadcast`, a symbolic extent
/// may be 1 and broadcast, which makes for longer formulas.
nb::object infer_results(const TypedRecipe& typed, nb::handle operations, bool broadcast);

/// The arguments whose elements are read.
std::vector<int> read_arguments(const TypedRecipe& typed);

/// Whether each of its batches can run as one.
bool runs_as_batch(const TypedRecipe& typed);

}  // namespace indexjit::python
