// Spares the list of a mask's positions, where it only leads back to elements beside the mask's
// own.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// If all that later stages take through a mask's positions is one array, or one cheap expression,
/// as in `sum(x[m] * y[m])`, the compaction keeps those values instead. This can change how a sum
/// is cut. Only large masks whose extents are known change.
Pipeline keep_masked_values(Pipeline pipeline);

/// The same, and for a last stage that does no more than copy such values to a new result, or write
/// them back through the mask, as `x[m] = y[m]` does: it takes the mask itself.
Pipeline drop_masked_lists(Pipeline pipeline);

}  // namespace indexjit
