// Loads and stores the lanes of a vector that a mask picks, also where the CPU has no instruction
// for that. LLVM would branch on every lane there.
#pragma once

#include "compiler/llvm/builder.h"

namespace indexjit::cpu {

/// AVX2 has instructions for items of 4 and 8 bytes, and AVX-512 for all.
bool has_masked_moves(const Builder& b, llvm::Type* type);

/// The other lanes are zeros, and their addresses need not be mapped.
Value* load_masked(Builder& b, llvm::Type* type, Value* pointer, Value* mask);

/// The other lanes' memory is never written: another thread may own it.
void store_masked(Builder& b, Value* value, Value* pointer, Value* mask);

}  // namespace indexjit::cpu
