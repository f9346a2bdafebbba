// The CUDA side of `explain`, which needs no GPU.
#pragma once

#include "runtime/prepared.h"

namespace indexjit::cuda {

/// For `Stage::Plan`, the lines on what was specialised, the strategy and the target. Otherwise
/// the source or PTX of the statement's own module.
std::string explain(const Prepared& prepared, std::span<char* const> arrays, Stage stage);

}  // namespace indexjit::cuda
