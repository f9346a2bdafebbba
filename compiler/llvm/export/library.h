// Builds the static library of an export. This header keeps LLVM's own out of sight.
#pragma once

#include <functional>

#include "compiler/export/blueprint.h"
#include "compiler/llvm/machine.h"

namespace indexjit::exported {

/// An archive that defines `symbol`, `symbol_shape` and `symbol_workspace_size` and nothing else.
std::string build_cpu_library(const Blueprint& blueprint, const std::string& symbol,
                              cpu::Machine& machine);

/// Turns CUDA C++ into a CUBIN, or into PTX.
using CudaCompiler = std::function<std::string(const std::string& source)>;

/// The same for arrays on a CUDA device. `machine` generates the host's code.
std::string build_cuda_library(const Blueprint& blueprint, const std::string& symbol,
                               cpu::Machine& machine, const CudaCompiler& compile);

/// The kernels that a job may call, whatever its indices are.
std::vector<cpu::Part> parts_for(const cpu::BasicFacts<Int>& facts);

}  // namespace indexjit::exported
