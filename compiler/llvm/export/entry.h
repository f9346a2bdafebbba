// Emits the three C functions of an export. They check the sizes, and leave the steps to a target.
#pragma once

#include "compiler/llvm/export/entry_builder.h"

namespace indexjit::exported {

/// What differs between the CPU and CUDA.
class Target {
 public:
  /// Runs a step. Gives a compaction's length, or 0, or the negative of a status. `arrays` has a
  /// word for each buffer.
  virtual Value* run(EntryBuilder& b, const Step& step, Value* call, Value* arrays) = 0;
  /// The most scratch that a step takes while it runs, whatever the masks hold.
  virtual Value* scratch(EntryBuilder& b, const Step& step) = 0;
  /// Ends the call, and passes `outcome` on.
  virtual Value* end(EntryBuilder& b, Value* call, Value* outcome) = 0;

 protected:
  ~Target() = default;
};

/// An `executor::Step` for these jobs; `counter` may be null.
Value* step_record(EntryBuilder& b, const Step& step, Value* job, Value* counter);
/// The fields of a job's `Diagnosis`; `check` is null for a job that is none.
std::array<Value*, 4> diagnosis_words(EntryBuilder& b, const Check* check);

/// Adds `symbol`, `symbol_shape` and `symbol_workspace_size`, as the header declares them.
void emit_entry_points(llvm::Module& module, const Blueprint& blueprint, const std::string& symbol,
                       Target& target);

}  // namespace indexjit::exported
