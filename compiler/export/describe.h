// Explains a plan from the types of its arguments alone.
#pragma once

#include "compiler/export/blueprint.h"
#include "compiler/llvm/export/library.h"

namespace indexjit::exported {

/// The plan with the CPU's strategies, or the code of every kernel that they may call.
std::string explain_for_cpu(const Blueprint& blueprint, Stage stage, cpu::Machine& machine);

/// The same for CUDA. `to_ptx` is called only for `Stage::Assembly`.
std::string explain_for_cuda(const Blueprint& blueprint, Stage stage, int architecture,
                             const CudaCompiler& to_ptx);

/// The CPU that `machine` generates for, and its vector width.
std::string describe_machine(const cpu::Machine& machine);

}  // namespace indexjit::exported
