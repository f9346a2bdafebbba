// Copies a table whose rows are strided, if those are looked up often enough to repay that.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// In `x[i]` of a Fortran-ordered table, or in `x[i, ::2]`, a row takes more cache lines than it
/// fills, and no vector can load it. A stage in front copies what such loads can reach into dense
/// rows, once for all of them. A destination is updated in such a copy, and a last stage writes
/// back the elements that have changed.
///
/// All this may change how a sum is cut, so the choice depends only on extents and strides, which
/// must be known.
Pipeline pack_tables(Pipeline pipeline);

}  // namespace indexjit
