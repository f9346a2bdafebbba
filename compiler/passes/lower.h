// Splits a statement into a program, which a kernel is compiled from, and its run-time arguments.
#pragma once

#include "compiler/ir/pipeline.h"
#include "compiler/passes/specialise.h"

namespace indexjit {

struct Lowered {
  Program program;
  std::vector<Int> arguments;
  cpu::BasicFacts<Int> facts;
  cpu::Cover cover;  ///< For the checks that are within the statement.
};

/// `statement` has at least one axis.
Lowered lower(const Statement& statement, const Preferences& preferences = {});
/// The same, with the loops in the order that suits a CPU's caches.
Lowered lower_for_cpu(const Statement& statement, Preferences preferences);

/// How far the CPU's kernels for a statement make one of its checks.
cpu::Cover cover_of(const Check& check, cpu::Cover of_statement);

/// What a part is compiled from. Those that only move totals keep no more of the program than the
/// destination's type and the combiner, so all statements share them.
Program program_for(cpu::Part part, const Program& program);

}  // namespace indexjit
