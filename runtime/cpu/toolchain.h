// Compiles and loads kernels for this process's CPU level, on any number of threads at once.
#pragma once

#include "compiler/passes/program.h"
#include "runtime/cache/kernel_cache.h"
#include "templates/cpu/strategy.h"

namespace indexjit {

KernelRecipe cpu_recipe(Program program, cpu::Part part, std::string description);

/// False if the system forbids making memory executable. The first such answer logs a warning.
bool can_run_new_code();

/// LLVM IR or assembly.
std::string show_cpu_kernel(const Program& program, cpu::Part part, Stage stage);

/// The CPU that kernels are generated for, and its vector width.
std::string describe_cpu();

}  // namespace indexjit
