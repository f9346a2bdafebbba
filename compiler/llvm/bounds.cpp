#include "compiler/llvm/bounds.h"

namespace indexjit::cpu {

Value* outside(Builder& b, Value* index, Value* bound) {
  if (Builder::lanes_of(index) == 1 || b.features.avx512) return b.CreateICmpUGE(index, bound);
  Value* last = b.CreateSub(bound, Builder::constant_like(bound, 1));
  Value* signs = nullptr;
  for (Value* some : b.in_registers(b.CreateOr(index, b.CreateSub(last, index))))
    signs = signs == nullptr ? some : b.CreateOr(signs, some);
  return b.CreateIsNeg(signs);
}

Value* beyond(Builder& b, Value* index, Value* bound, bool wraps, bool by_lane) {
  const int lanes = Builder::lanes_of(index);
  const unsigned bits = index->getType()->getScalarSizeInBits();
  if (bits == 64) {
    if (wraps) index = b.CreateXor(index, b.CreateAShr(index, 63));  // Counts from the end.
    bound = b.spread(bound, lanes);
    return by_lane ? b.CreateICmpUGE(index, bound) : outside(b, index, bound);
  }
  Value* least = wraps ? b.CreateNeg(bound) : b.word(0);
  const std::int64_t highest = INT64_MAX >> (64 - bits);
  const auto narrow = [&](Value* word) {
    return b.spread(b.CreateTrunc(word, b.getIntNTy(bits)), lanes);
  };
  return b.CreateOr(
      b.CreateICmpSLT(index, narrow(b.larger(least, b.word(~highest)))),
      b.CreateICmpSGT(index, narrow(b.smaller(b.CreateSub(bound, b.word(1)), b.word(highest)))));
}

}  // namespace indexjit::cpu
