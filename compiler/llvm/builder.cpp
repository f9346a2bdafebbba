#include "compiler/llvm/builder.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>

namespace indexjit::cpu {

Builder::Builder(llvm::Function* function, const Features& features)
    : IRBuilder(function->getContext()), features(features), function_(function) {
  SetInsertPoint(new_block("entry"));
}

Value* Builder::constant_like(Value* like, std::int64_t value) {
  const unsigned bits = like->getType()->getScalarSizeInBits();
  return llvm::ConstantInt::get(like->getType(), llvm::APInt(64, value).sextOrTrunc(bits));
}

int Builder::lanes_of(const Value* value) {
  const auto* vector =
      value == nullptr ? nullptr : llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* Builder::widened(llvm::Type* scalar, int lanes) {
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

Value* Builder::spread(Value* value, int lanes) {
  return value == nullptr || lanes == 1 || lanes_of(value) > 1 ? value
                                                               : CreateVectorSplat(lanes, value);
}

Value* Builder::iota(int lanes, unsigned bits) {
  llvm::SmallVector<llvm::Constant*, 64> steps;
  for (int lane = 0; lane < lanes; ++lane) steps.push_back(getIntN(bits, lane));
  return lanes == 1 ? steps[0] : llvm::ConstantVector::get(steps);
}

Value* Builder::mask_bits(Value* truths) {
  return CreateZExt(CreateBitCast(truths, getIntNTy(lanes_of(truths))), getInt64Ty());
}

Value* Builder::any(Value* truths) {
  return lanes_of(truths) == 1 ? truths : CreateOrReduce(truths);
}

Value* Builder::both(Value* a, Value* b) {
  if (a == nullptr || b == nullptr || a == b) return a == nullptr ? b : a;
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  return CreateAnd(spread(a, lanes), spread(b, lanes));
}

Value* Builder::choose(Value* truth, Value* a, Value* b) {
  if (truth == nullptr || a == nullptr) return a;
  const int lanes = std::max({lanes_of(truth), lanes_of(a), lanes_of(b)});
  return CreateSelect(truth, spread(a, lanes), spread(b, lanes));
}

void Builder::prefetch(Value* pointer, bool once) {
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()},
                  {pointer, getInt32(0), getInt32(once ? 0 : 3), getInt32(1)});
}

Value* Builder::append(Value* pointer, Value* values, Value* keep) {
  const int lanes = lanes_of(values);
  const unsigned bits = values->getType()->getScalarSizeInBits();
  if (features.avx512 && bits * lanes == 1024) {
    const auto half = [&](Value* whole, int first) {
      return CreateShuffleVector(whole, llvm::createSequentialMask(first, lanes / 2, 0));
    };
    Value* count = append(pointer, half(values, 0), half(keep, 0));
    Value* rest = CreateGEP(values->getType()->getScalarType(), pointer, count);
    return CreateAdd(count, append(rest, half(values, lanes / 2), half(keep, lanes / 2)));
  }
  if (features.avx512 && bits * lanes >= 128 && (bits >= 32 || features.byte_permutes)) {
    Value* packed = CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_compress, {values->getType()},
                                    {values, values, keep});
    CreateAlignedStore(packed, pointer, llvm::Align(1));
    return CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, mask_bits(keep));
  }
  Value* kept = word(0);
  Value* truths = mask_bits(keep);
  for (int lane = 0; lane < lanes; ++lane) {
    Value* value = lanes == 1 ? values : CreateExtractElement(values, lane);
    CreateAlignedStore(value, CreateGEP(value->getType(), pointer, kept), llvm::Align(1));
    kept = CreateAdd(kept, CreateAnd(CreateLShr(truths, lane), 1));
  }
  return kept;
}

llvm::AllocaInst* Builder::local(llvm::Type* type, unsigned count) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type, getInt32(count));
}

llvm::AllocaInst* Builder::variable(Value* initial) {
  llvm::AllocaInst* slot = local(initial->getType());
  set(slot, initial);
  return slot;
}

llvm::BasicBlock* Builder::new_block(const char* name) {
  return llvm::BasicBlock::Create(getContext(), name, function_);
}

void Builder::branch(Value* condition, llvm::BasicBlock* yes, llvm::BasicBlock* no, Odds odds) {
  constexpr unsigned kMuch = 2000;
  llvm::MDNode* weights = nullptr;
  if (odds != Odds::Even) {
    weights = llvm::MDBuilder(getContext())
                  .createBranchWeights(odds == Odds::Likely ? kMuch : 1,
                                       odds == Odds::Likely ? 1 : kMuch);
  }
  CreateCondBr(condition, yes, no, weights);
}

void Builder::when(Value* condition, Block body, Odds odds) {
  if (condition == nullptr) return body();
  either(condition, body, [] {}, odds);
}

void Builder::either(Value* condition, Block yes, Block no, Odds odds) {
  llvm::BasicBlock* first = new_block("then");
  llvm::BasicBlock* second = new_block("else");
  llvm::BasicBlock* after = new_block("join");
  branch(condition, first, second, odds);
  for (const auto& [block, body] : {std::pair(first, yes), std::pair(second, no)}) {
    SetInsertPoint(block);
    body();
    CreateBr(after);
  }
  SetInsertPoint(after);
}

void Builder::while_loop(llvm::function_ref<Value*()> condition, Block body) {
  llvm::BasicBlock* inside = new_block("loop");
  llvm::BasicBlock* after = new_block("done");
  branch(condition(), inside, after, Odds::Even);
  SetInsertPoint(inside);
  body();
  branch(condition(), inside, after, Odds::Even);
  SetInsertPoint(after);
}

void Builder::loop(Value* begin, Value* end, std::int64_t step,
                   llvm::function_ref<void(Value*)> body) {
  llvm::AllocaInst* counter = variable(begin);
  while_loop([&] { return CreateICmpSLT(get(counter), end); },
             [&] {
               Value* index = get(counter);
               body(index);
               set(counter, CreateNSWAdd(index, word(step)));
             });
}

void Builder::jump_if(Value* condition, llvm::BasicBlock* target) {
  llvm::BasicBlock* stay = new_block("stay");
  branch(any(condition), target, stay, Odds::Unlikely);
  SetInsertPoint(stay);
}

void Builder::return_if(Value* condition, std::int64_t result) {
  llvm::BasicBlock* leave = new_block("leave");
  llvm::IRBuilder<>(leave).CreateRet(
      llvm::ConstantInt::getSigned(function_->getReturnType(), result));
  jump_if(condition, leave);
}

}  // namespace indexjit::cpu
