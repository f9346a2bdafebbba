// Builds the static library of an export. This header keeps LLVM's own out of sight.
#pragma once

#include "compiler/export/blueprint.h"
#include "compiler/llvm/machine.h"

namespace indexjit::exported {

/// An archive that defines `symbol`, `symbol_shape` and `symbol_workspace_size` and nothing else.
std::string build_cpu_library(const Blueprint& blueprint, const std::string& symbol,
                              cpu::Machine& machine);

/// The kernels that a job may call, whatever its indices are.
std::vector<driver::Part> parts_for(const driver::BasicFacts<Int>& facts);

}  // namespace indexjit::exported
