// Makes a pipeline read all of its inputs before it writes, although some share memory with its
// destination.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// Whatever the stages that write to the caller's memory take from the buffers in `overlapping` is
/// first evaluated into scratch, in stages that come before any such write. That takes memory of
/// the update's size, however large those buffers are.
Pipeline separate(Pipeline pipeline, std::span<const int> overlapping);

/// For a buffer that has the destination's address. If the only write reads each of its elements
/// just where it writes, as `x[x < 0] = 0` does, that needs no scratch: the loads become the
/// destination's own, and this returns true.
bool read_in_place(Pipeline& pipeline, int buffer);

}  // namespace indexjit
