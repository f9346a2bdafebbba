// Builds the LLVM function of one part of a program.
#pragma once

#include <string>

#include "compiler/llvm/machine.h"

namespace llvm {
class Function;
}  // namespace llvm

namespace indexjit::cpu {

/// Adds a `Kernel` named `symbol` to `module`. It names no symbol but `memcpy`.
llvm::Function* emit_kernel(llvm::Module& module, const Features& features, const Program& program,
                            Part part, const std::string& symbol);

}  // namespace indexjit::cpu
