// One emitter for each `driver::Part`. Each returns the kernel's result.
#pragma once

#include <cstddef>

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

using driver::Piece;

Value* emit_direct(Nest& nest);
Value* emit_keys(Nest& nest);
Value* emit_owned(Nest& nest);
Value* emit_grouped(Nest& nest);

/// Combines a point's value into the accumulators at `pointer`.
void accumulate(Nest& nest, const Scope& point, Value* pointer);

Value* emit_private(Nest& nest);
Value* emit_hot(Nest& nest);
Value* emit_runs(Nest& nest);
Value* emit_merge(Nest& nest);

}  // namespace indexjit::cpu
