#include "compiler/llvm/hopeful_extreme.h"

namespace indexjit::cpu {
namespace {

Value* as_words(Builder& b, Value* floats) {
  const auto bits = static_cast<int>(floats->getType()->getPrimitiveSizeInBits());
  return b.CreateBitCast(floats, Builder::widened(b.getInt32Ty(), bits / 32));
}

/// Combines in pairs, so that few results wait for others.
Value* in_pairs(std::span<Value* const> values, llvm::function_ref<Value*(Value*, Value*)> join) {
  if (values.size() == 1) return values[0];
  const std::size_t half = values.size() / 2;
  Value* first = in_pairs(values.first(half), join);
  return join(first, in_pairs(values.subspan(half), join));
}

}  // namespace

HopefulExtreme::HopefulExtreme(Builder& b, Combine how, llvm::ArrayRef<Value*> totals)
    : b_(b), how_(how) {
  for (Value* total : totals) {
    Value* zeros = llvm::Constant::getNullValue(b.in_registers(total)[0]->getType());
    if (!evidence_.contains(Builder::lanes_of(zeros)))
      evidence_[Builder::lanes_of(zeros)] = {b.variable(zeros), b.variable(as_words(b, zeros))};
  }
}

void HopefulExtreme::note_zeros(Value* floats) {
  const auto lower = [&](Value* x, Value* y) {
    return b_.smaller(as_words(b_, x), as_words(b_, y));
  };
  const std::vector<Value*> pieces = b_.in_registers(floats);
  llvm::AllocaInst* lowest = evidence_.at(Builder::lanes_of(pieces[0])).lowest;
  b_.set(lowest, lower(b_.get(lowest), in_pairs(pieces, lower)));
}

Value* HopefulExtreme::combined(Value* total, Value* terms) {
  const auto add = [&](Value* x, Value* y) { return b_.CreateFAdd(x, y); };
  const std::vector<Value*> pieces = b_.in_registers(terms);
  llvm::AllocaInst* sum = evidence_.at(Builder::lanes_of(pieces[0])).sum;
  b_.set(sum, add(b_.get(sum), in_pairs(pieces, add)));
  // A tie keeps the total. So a minimum may pass over a -0, and a maximum may stay one.
  if (how_ == Combine::Min) note_zeros(terms);
  Value* wins =
      how_ == Combine::Max ? b_.CreateFCmpOGT(terms, total) : b_.CreateFCmpOLT(terms, total);
  return b_.CreateSelect(wins, terms, total);
}

Value* HopefulExtreme::is_in_doubt(llvm::ArrayRef<Value*> totals) {
  if (how_ == Combine::Max) {
    for (Value* total : totals) note_zeros(total);
  }
  Value* doubt = b_.getFalse();
  for (const auto& [lanes, evidence] : evidence_) {
    Value* sum = b_.get(evidence.sum);
    const unsigned bits = sum->getType()->getScalarSizeInBits();
    Value* lowest =
        b_.CreateBitCast(b_.get(evidence.lowest), Builder::widened(b_.getIntNTy(bits), lanes));
    // Only the high word of a double tells.
    Value* minus_zero = b_.CreateICmpEQ(b_.CreateAShr(lowest, bits - 32),
                                        Builder::constant_like(lowest, INT32_MIN));
    doubt = b_.CreateOr(b_.any(b_.CreateOr(b_.CreateFCmpUNO(sum, sum), minus_zero)), doubt);
  }
  return doubt;
}

}  // namespace indexjit::cpu
