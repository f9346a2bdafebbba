// Does what compiled parts do, bit for bit, one point at a time: for small calls, which wait for no
// compile, and wherever there can be no compiled code.
#pragma once

#include "runtime/cpu/job.h"

namespace indexjit {

/// A kernel for any `CpuJob`. The interpreter has each part that a result's bits can depend on, and
/// gives null for those that only make a job faster.
cpu::Kernel interpreter_for(cpu::Part part);

class Evaluator;

// The parts that sum in scratch memory or in registers.
std::int64_t interpret_private(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_dominant(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_hot(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_runs(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_segments(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_row_totals(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_merge(Evaluator& point, cpu::Piece& piece);
std::int64_t interpret_round(Evaluator& point, cpu::Piece& piece);

}  // namespace indexjit
