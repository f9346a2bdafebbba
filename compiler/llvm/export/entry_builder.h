// Builds the straight-line C functions of an export: formulas, records of words and early exits.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "compiler/export/blueprint.h"

namespace indexjit::exported {

using llvm::Value;

class EntryBuilder : public llvm::IRBuilder<> {
 public:
  /// Starts the body of `function`, which is empty.
  EntryBuilder(llvm::Function* function, const Blueprint& blueprint);

  const Blueprint& blueprint;

  [[nodiscard]] llvm::Module& module() const { return *function_->getParent(); }
  Value* null() { return llvm::ConstantPointerNull::get(getPtrTy()); }

  void define(int variable, Value* value) { variables_[variable] = value; }
  /// Whether all of the formula's variables have been defined.
  [[nodiscard]] bool knows(const Int& formula) const;
  Value* number(const Int& formula);
  /// A size at its largest, if it depends on masks that haven't been counted. A number that depends
  /// on a scalar that this function isn't given is no size, and is taken as 0.
  [[nodiscard]] Int largest_size(const Int& formula) const;
  /// Whether the product of `factors`, each taken as at least 1, is past the largest int64.
  Value* overflows(std::span<const Int> factors, std::int64_t first);

  /// Stack memory that holds `words`, each an int64 or a pointer.
  Value* record(llvm::ArrayRef<Value*> words);
  /// The same, checked against the size of the structure that it stands for.
  template <class Structure, std::size_t kCount>
  Value* record_of(Value* const (&words)[kCount]) {
    static_assert(sizeof(Structure) == kCount * 8);
    return record(words);
  }
  Value* stack_bytes(std::size_t bytes);
  /// Read-only memory that holds `bytes` and then a zero.
  Value* constant(std::string_view bytes);
  /// Calls a function of templates/export that returns an int64.
  Value* call(const char* name, llvm::ArrayRef<Value*> arguments);
  /// Where `condition` is true, returns what `result` gives.
  void exit_if(Value* condition, llvm::function_ref<Value*()> result);

 private:
  Value* compute(const Formula& formula);

  llvm::Function* function_;
  std::vector<Value*> variables_;
  /// Each entry keeps its formula alive, so that no other can take its address.
  std::unordered_map<const Formula*, std::pair<Int, Value*>> computed_;
};

}  // namespace indexjit::exported
