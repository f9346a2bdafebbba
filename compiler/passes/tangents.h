// Derives the pipeline of forward-mode differentiation.
#pragma once

#include "compiler/ir/open_strides.h"

namespace indexjit {

/// The new pipeline takes the same arguments, and then the `tangents` of those in `wanted`. It
/// gives the tangent of each old result that can have a gradient, with the conventions of
/// `differentiate`.
Pipeline push_tangents(Pipeline forward, std::span<const int> wanted,
                       std::span<const OperandType> tangents, OpenStrides& strides);

}  // namespace indexjit
