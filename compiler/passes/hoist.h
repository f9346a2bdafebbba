// Works out once the indices that a stage would work out again for each of its outer points.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// In `x[:, i, j]`, every row of `x` takes the same two indices for each element. A stage in front
/// checks them and joins them into one, which needs no further check. The offsets stay as they
/// were, and so do the bits of a sum. Only stages whose extents and strides are known change.
Pipeline hoist_indices(Pipeline pipeline);

}  // namespace indexjit
