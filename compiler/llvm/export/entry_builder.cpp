#include "compiler/llvm/export/entry_builder.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit::exported {

EntryBuilder::EntryBuilder(llvm::Function* function, const Blueprint& blueprint)
    : IRBuilder(llvm::BasicBlock::Create(function->getContext(), "entry", function)),
      blueprint(blueprint),
      function_(function),
      variables_(blueprint.variables.size()) {}

bool EntryBuilder::knows(const Int& formula) const {
  return std::ranges::all_of(variables_in({&formula, 1}),
                             [&](int id) { return variables_[id] != nullptr; });
}

Int EntryBuilder::largest_size(const Int& formula) const {
  if (knows(formula)) return formula;
  const Int most = highest(formula, blueprint.variables);
  return knows(most) ? most : 0;
}

Value* EntryBuilder::number(const Int& formula) {
  if (formula.known()) return getInt64(formula.value());
  const auto found = computed_.find(formula.formula());
  if (found != computed_.end()) return found->second.second;
  Value* value = compute(*formula.formula());
  computed_.emplace(formula.formula(), std::pair(formula, value));
  return value;
}

Value* EntryBuilder::compute(const Formula& formula) {
  using Operation = Formula::Op;
  if (formula.op == Operation::Variable) {
    if (variables_[formula.variable] == nullptr) internal_error(formula.name + " has no value yet");
    return variables_[formula.variable];
  }
  Value* a = number(formula.left);
  Value* b = number(formula.right);
  switch (formula.op) {
    case Operation::Add: return CreateAdd(a, b);
    case Operation::Multiply: return CreateMul(a, b);
    case Operation::Min: return CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
    case Operation::Max: return CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b);
    case Operation::Less: return CreateZExt(CreateICmpSLT(a, b), getInt64Ty());
    case Operation::Equal: return CreateZExt(CreateICmpEQ(a, b), getInt64Ty());
    default: break;
  }
  // The divisors 0 and -1 can trap, and for both the quotient is the product.
  Value* special = CreateICmpULT(CreateAdd(b, getInt64(1)), getInt64(2));
  Value* divisor = CreateSelect(special, getInt64(1), b);
  Value* rest = CreateSRem(a, divisor);
  Value* rounded_up = CreateAnd(CreateIsNotNull(rest), CreateIsNeg(CreateXor(rest, divisor)));
  Value* quotient = CreateSub(CreateSDiv(a, divisor), CreateZExt(rounded_up, getInt64Ty()));
  return CreateSelect(special, CreateMul(a, b), quotient);
}

Value* EntryBuilder::overflows(std::span<const Int> factors, std::int64_t first) {
  Value* product = getInt64(first);
  Value* overflowed = getFalse();
  for (const Int& factor : factors) {
    Value* step =
        CreateBinaryIntrinsic(llvm::Intrinsic::smul_with_overflow, product, number(max(factor, 1)));
    product = CreateExtractValue(step, 0);
    overflowed = CreateOr(overflowed, CreateExtractValue(step, 1));
  }
  return overflowed;
}

Value* EntryBuilder::stack_bytes(std::size_t bytes) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  return IRBuilder<>(&entry, entry.begin()).CreateAlloca(getInt64Ty(), getInt32((bytes + 7) / 8));
}

Value* EntryBuilder::record(llvm::ArrayRef<Value*> words) {
  if (words.empty()) return null();
  Value* memory = stack_bytes(words.size() * 8);
  for (std::size_t at = 0; at < words.size(); ++at) {
    CreateStore(words[at], CreateConstGEP1_64(getInt64Ty(), memory, at));
  }
  return memory;
}

Value* EntryBuilder::constant(std::string_view bytes) {
  llvm::GlobalVariable* global = CreateGlobalString(bytes);
  global->setAlignment(llvm::Align(8));
  return global;
}

Value* EntryBuilder::call(const char* name, llvm::ArrayRef<Value*> arguments) {
  std::vector<llvm::Type*> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  auto* type = llvm::FunctionType::get(getInt64Ty(), types, false);
  return CreateCall(module().getOrInsertFunction(name, type), arguments);
}

void EntryBuilder::exit_if(Value* condition, llvm::function_ref<Value*()> result) {
  auto* exit = llvm::BasicBlock::Create(getContext(), "exit", function_);
  auto* next = llvm::BasicBlock::Create(getContext(), "next", function_);
  CreateCondBr(condition, exit, next);
  // What the exit computes doesn't exist on the other path.
  auto computed = computed_;
  SetInsertPoint(exit);
  CreateRet(result());
  computed_ = std::move(computed);
  SetInsertPoint(next);
}

}  // namespace indexjit::exported
