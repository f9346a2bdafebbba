// Compiles and loads kernels for this process's CPU level, on any number of threads at once.
#pragma once

#include "compiler/passes/program.h"
#include "runtime/cache/kernel_cache.h"
#include "templates/cpu/strategy.h"

namespace indexjit {

KernelRecipe cpu_recipe(Program program, cpu::Part part, std::string description);

/// Asks the system whether memory may be made executable. Its first refusal logs a warning.
bool can_run_new_code();
/// Whether it has refused, which a process can't take back.
bool was_new_code_refused();

/// LLVM IR or assembly.
std::string show_cpu_kernel(const Program& program, cpu::Part part, Stage stage);

/// The CPU that kernels are generated for, and its vector width.
std::string describe_cpu();

}  // namespace indexjit
