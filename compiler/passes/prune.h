// Drops the stores of a pipeline that none of its results depend on.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// A stage that is left without stores goes too, and hands its requirements and checks to the
/// next. A store that finds a count stays if any later store does.
Pipeline drop_dead_stores(Pipeline pipeline);

}  // namespace indexjit
