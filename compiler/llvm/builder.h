// Loops, branches, variables and vectors on top of LLVM's IRBuilder.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <vector>

#include "compiler/llvm/machine.h"

namespace indexjit::cpu {

using llvm::Value;
using Block = llvm::function_ref<void()>;

enum class Odds : std::uint8_t { Even, Likely, Unlikely };

/// Where a prefetch leaves its line, as LLVM's degrees of locality.
enum class Keep : std::uint8_t { ForOneUse = 0, InL2 = 2, InL1 = 3 };

/// A value with one lane is a scalar, never a vector of one.
class Builder : public llvm::IRBuilder<> {
 public:
  /// Starts the body of `function`, which is empty.
  Builder(llvm::Function* function, const Features& features, Keep usual_keep);

  const Features features;
  const Keep usual_keep;  ///< For a line that may have to come from memory.

  Value* word(std::int64_t value) { return getInt64(value); }
  /// `value` in the integer or integer vector type of `like`.
  static Value* constant_like(Value* like, std::int64_t value);

  static int lanes_of(const Value* value);
  static llvm::Type* widened(llvm::Type* scalar, int lanes);
  /// Repeats a scalar; a vector, or null, stays as it is.
  Value* spread(Value* value, int lanes);
  /// 0, 1, 2, ... as integers of `bits` bits.
  Value* iota(int lanes, unsigned bits = 64);
  /// A vector of truths as the bits of an int64.
  Value* mask_bits(Value* truths);
  Value* any(Value* truths);
  Value* count_bits(Value* bits) { return CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits); }
  Value* count_truths(Value* truths) { return count_bits(mask_bits(truths)); }
  Value* some_lanes(Value* vector, int first, int count);
  /// The vector in pieces, if it fills several registers exactly.
  std::vector<Value*> in_registers(Value* vector);
  /// Both truths, where null stands for true and either may be a scalar.
  Value* both(Value* a, Value* b);
  /// A select whose operands may mix scalars and vectors.
  Value* choose(Value* truth, Value* a, Value* b);
  /// A select of integers or pointers that LLVM is not to make a branch of.
  Value* unpredictable(Value* truth, Value* a, Value* b);
  /// A select of two scalars by their bits. x86 would branch to choose between floats.
  Value* without_branch(Value* truth, Value* a, Value* b);
  Value* larger(Value* a, Value* b) { return CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b); }
  Value* smaller(Value* a, Value* b) { return CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b); }

  /// The same integer, but hidden from LLVM's analyses. It costs no instruction.
  Value* opaque(Value* integer);

  Value* at(Value* pointer, Value* bytes) { return CreateGEP(getInt8Ty(), pointer, bytes); }
  /// Element `index` of an array of int64.
  Value* word_at(Value* words, Value* index) { return CreateGEP(getInt64Ty(), words, index); }
  Value* load_word(Value* words, Value* index) {
    return CreateLoad(getInt64Ty(), word_at(words, index));
  }
  void prefetch(Value* pointer) { prefetch(pointer, usual_keep); }
  void prefetch(Value* pointer, Keep keep);
  /// Read-only memory. All tables of one name in a module are the same.
  Value* constant_table(const std::string& name, llvm::ArrayRef<std::uint8_t> bytes);

  /// Memory on the stack.
  llvm::AllocaInst* local(llvm::Type* type, unsigned count = 1);
  llvm::AllocaInst* variable(Value* initial);
  Value* get(llvm::AllocaInst* variable) {
    return CreateLoad(variable->getAllocatedType(), variable);
  }
  void set(llvm::AllocaInst* variable, Value* value) { CreateStore(value, variable); }
  void increase(llvm::AllocaInst* variable, Value* by) {
    set(variable, CreateAdd(get(variable), by));
  }

  /// A null condition is true.
  void when(Value* condition, Block body, Odds odds = Odds::Even);
  void either(Value* condition, Block yes, Block no, Odds odds = Odds::Even);
  void while_loop(llvm::function_ref<Value*()> condition, Block body, Odds odds = Odds::Even);
  /// for (i = begin; i < end; i += step)
  void loop(Value* begin, Value* end, std::int64_t step, llvm::function_ref<void(Value*)> body);
  /// Calls `body` with the number of each bit that is set in an int64, from the lowest up.
  void for_each_bit(Value* bits, llvm::function_ref<void(Value*)> body);
  /// For conditions that seldom hold.
  void return_if(Value* condition, std::int64_t result);
  void jump_if(Value* condition, llvm::BasicBlock* target);
  llvm::BasicBlock* new_block(const char* name);

 private:
  void branch(Value* condition, llvm::BasicBlock* yes, llvm::BasicBlock* no, Odds odds);

  llvm::Function* function_;
};

}  // namespace indexjit::cpu
