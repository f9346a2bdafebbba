// The CUDA side of `explain`, which needs no GPU.
#pragma once

#include "runtime/call/routine.h"

namespace indexjit::cuda {

/// For `Stage::Plan`, the lines on what was specialised, the strategy and the target. Otherwise
/// the source or PTX of the statement's own module.
std::string explain(const BoundStep& step, Device device, char* const* arrays, Stage stage);

}  // namespace indexjit::cuda
