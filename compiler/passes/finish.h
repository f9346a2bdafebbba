// Lets the segmented loop finish each total as it stores it, where the next stage would only divide
// it by its segment's length, replace that of an empty segment, or round it to a half. That saves a
// pass over the result.
#pragma once

#include "compiler/ir/pipeline.h"
#include "compiler/passes/specialise.h"

namespace indexjit {

/// No other loop knows a `Finish`, so the stages must be lowered for the CPU, with these
/// preferences. As in `finish_in_place`, the results must be new memory.
Pipeline finish_in_segments(Pipeline pipeline, const Preferences& preferences);

}  // namespace indexjit
