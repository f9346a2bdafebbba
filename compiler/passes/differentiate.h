// Derives the pipeline of a backward pass from that of a forward pass.
#pragma once

#include "compiler/ir/open_strides.h"

namespace indexjit {

/// The new pipeline takes the same arguments, as they were before any write, and then one upstream
/// for each of the old results. Its results are the gradients of the arguments in `wanted`: -1 for
/// one that no result depends on, and an upstream itself where that is the gradient. It can be
/// differentiated in turn. It makes the checks of `forward` again, each apart from its stage.
///
/// `forward` has no `Out`, and only its masks compact. Its strides and those of the `upstreams` are
/// open. Without `upstreams`, they are taken to be C-ordered. A scalar in place of one stands for
/// none.
Pipeline differentiate(Pipeline forward, std::span<const int> wanted,
                       std::span<const OperandType> upstreams, OpenStrides& strides);

}  // namespace indexjit
