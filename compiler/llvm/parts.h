// One emitter for each `driver::Part`. Each returns the kernel's result.
#pragma once

#include <cstddef>

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

using driver::Piece;

/// Combines a point's value into the destination, which starts at `base` if that is given.
void write_point(Nest& nest, const Scope& point, Value* base = nullptr);
/// The same for all points of a position.
void write_row(Nest& nest, const Scope& position);
/// Makes what `write_row` has stored visible to other threads.
void finish_rows(Nest& nest);

/// Whether the statement is one that `write_in_stages` can run, and runs faster.
bool gains_from_stages(Nest& nest);
void write_in_stages(Nest& nest, const Span& span);

Value* emit_direct(Nest& nest);
Value* emit_keys(Nest& nest);
Value* emit_owned(Nest& nest);
Value* emit_grouped(Nest& nest);

/// A point's value, in the type of its accumulators.
Number widened_value(Nest& nest, const Scope& point);
/// Combines a point's value into the accumulators at `pointer`.
void accumulate(Nest& nest, const Scope& point, Value* pointer);

Value* emit_private(Nest& nest);
Value* emit_hot(Nest& nest);
Value* emit_runs(Nest& nest);
Value* emit_merge(Nest& nest);

}  // namespace indexjit::cpu
