// Gives a pipeline a further first axis, so that one run does the work of many. This is `vmap`.
#pragma once

#include "compiler/ir/open_strides.h"

namespace indexjit {

/// The axis that an argument gains.
struct BatchAxis {
  int buffer;
  Int extent;
  Int stride;
};

/// A mask, a grouping's offsets or a sort would differ within the batch. The host then runs the
/// members one by one.
struct Unbatchable : Error {
  Unbatchable() : Error(ErrorKind::Runtime, "the members of this batch must run one by one") {}
};

/// All results gain the axis, as must the arguments that are written to. Stages that read nothing
/// with the axis, and make nothing that needs it, run once for the whole batch.
Pipeline batch(Pipeline pipeline, std::span<const BatchAxis> axes, OpenStrides& strides);

}  // namespace indexjit
