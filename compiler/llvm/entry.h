// Emits the three C functions of an export. They check the sizes, and leave the rounds to a target.
#pragma once

#include "compiler/llvm/entry_builder.h"

namespace indexjit::exported {

/// What differs between the CPU and CUDA.
class Target {
 public:
  /// Runs a round. Gives a compaction's length, or 0, or the negative of a status. `arrays` has a
  /// word for each slot and a spare one.
  virtual Value* run(EntryBuilder& b, const Round& round, Value* call, Value* arrays) = 0;
  /// The most scratch that a round takes while it runs, whatever the masks hold.
  virtual Value* scratch(EntryBuilder& b, const Round& round) = 0;
  /// Ends the call, and passes `outcome` on.
  virtual Value* end(EntryBuilder& b, Value* call, Value* outcome) = 0;

 protected:
  ~Target() = default;
};

/// The fields of the round's `Operands`.
std::array<Value*, 5> operand_words(EntryBuilder& b, const Round& round);

/// Adds `symbol`, `symbol_shape` and `symbol_workspace_size`, as the header declares them.
void emit_entry_points(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
                       Target& target);

}  // namespace indexjit::exported
