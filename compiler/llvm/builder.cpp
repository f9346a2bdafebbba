#include "compiler/llvm/builder.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <bit>

namespace indexjit::cpu {

Builder::Builder(llvm::Function* function, const Features& features, Keep usual_keep)
    : IRBuilder(function->getContext()),
      features(features),
      usual_keep(usual_keep),
      function_(function) {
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
  const auto lanes = static_cast<unsigned>(lanes_of(truths));
  if (lanes == 1) return truths;
  if (std::has_single_bit(lanes)) return CreateOrReduce(truths);
  // LLVM would collect the truths of 3 or 6 lanes one by one.
  llvm::SmallVector<int> picks;
  for (unsigned lane = 0; lane < std::bit_ceil(lanes); ++lane)
    picks.push_back(static_cast<int>(std::min(lane, lanes - 1)));
  return CreateOrReduce(CreateShuffleVector(truths, picks));
}

std::vector<Value*> Builder::in_registers(Value* vector) {
  const int lanes = lanes_of(vector);
  const int each =
      features.vector_bytes * 8 / static_cast<int>(vector->getType()->getScalarSizeInBits());
  if (lanes <= each || lanes % each != 0) return {vector};
  std::vector<Value*> pieces;
  for (int first = 0; first < lanes; first += each)
    pieces.push_back(some_lanes(vector, first, each));
  return pieces;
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

Value* Builder::unpredictable(Value* truth, Value* a, Value* b) {
  Value* chosen = CreateSelect(truth, a, b);
  if (auto* select = llvm::dyn_cast<llvm::SelectInst>(chosen))
    select->setMetadata(llvm::LLVMContext::MD_unpredictable, llvm::MDNode::get(getContext(), {}));
  return chosen;
}

Value* Builder::without_branch(Value* truth, Value* a, Value* b) {
  llvm::Type* bits = getIntNTy(a->getType()->getScalarSizeInBits());
  return CreateBitCast(opaque(unpredictable(truth, CreateBitCast(a, bits), CreateBitCast(b, bits))),
                       a->getType());
}

Value* Builder::opaque(Value* integer) {
  Value* none = llvm::ConstantPointerNull::get(getPtrTy());
  return CreateIntrinsic(llvm::Intrinsic::annotation, {integer->getType(), getPtrTy()},
                         {integer, none, none, getInt32(0)});
}

void Builder::prefetch(Value* pointer, Keep keep) {
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()},
                  {pointer, getInt32(0), getInt32(static_cast<int>(keep)), getInt32(1)});
}

Value* Builder::some_lanes(Value* vector, int first, int count) {
  if (count == lanes_of(vector)) return vector;
  return count == 1 ? CreateExtractElement(vector, first)
                    : CreateShuffleVector(vector, llvm::createSequentialMask(first, count, 0));
}

Value* Builder::constant_table(const std::string& name, llvm::ArrayRef<std::uint8_t> bytes) {
  llvm::Module& module = *function_->getParent();
  if (llvm::GlobalVariable* existing = module.getNamedGlobal(name)) return existing;
  llvm::Constant* contents = llvm::ConstantDataArray::get(getContext(), bytes);
  return new llvm::GlobalVariable(module, contents->getType(), true,
                                  llvm::GlobalValue::PrivateLinkage, contents, name);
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

void Builder::while_loop(llvm::function_ref<Value*()> condition, Block body, Odds odds) {
  llvm::BasicBlock* inside = new_block("loop");
  llvm::BasicBlock* after = new_block("done");
  branch(condition(), inside, after, odds);
  SetInsertPoint(inside);
  body();
  branch(condition(), inside, after, odds);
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

void Builder::for_each_bit(Value* bits, llvm::function_ref<void(Value*)> body) {
  llvm::AllocaInst* left = variable(bits);
  while_loop([&] { return CreateIsNotNull(get(left)); },
             [&] {
               body(CreateBinaryIntrinsic(llvm::Intrinsic::cttz, get(left), getTrue()));
               set(left, CreateAnd(get(left), CreateSub(get(left), word(1))));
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
