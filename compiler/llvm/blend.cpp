// Chooses between two numbers without a branch.
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include <algorithm>
#include <array>

#include "compiler/llvm/elements.h"

namespace indexjit::cpu {
namespace {

using Comparison = llvm::FCmpInst;

/// In the order in which SSE numbers them.
constexpr std::array kPredicates{Comparison::FCMP_OEQ, Comparison::FCMP_OLT, Comparison::FCMP_OLE,
                                 Comparison::FCMP_UNO, Comparison::FCMP_UNE, Comparison::FCMP_UGE,
                                 Comparison::FCMP_UGT, Comparison::FCMP_ORD};

Value* in_first_lane(Builder& b, Value* scalar) {
  llvm::Type* type = scalar->getType();
  auto* vector = Builder::widened(type, static_cast<int>(128 / type->getScalarSizeInBits()));
  return b.CreateInsertElement(vector, scalar, std::uint64_t{0});
}

struct Truth {
  Value* value;
  bool negated = false;
};

/// Looks through the bytes that bools are kept in, and through negations.
Truth origin_of(Value* truth) {
  using namespace llvm::PatternMatch;
  Truth found{truth};
  for (Value* inner = nullptr;; found.value = inner) {
    if (match(found.value, m_Xor(m_Value(inner), m_One()))) {
      found.negated = !found.negated;
    } else if (!match(found.value, m_ZExt(m_Value(inner))) &&
               !match(found.value,
                      m_SpecificICmp(llvm::ICmpInst::ICMP_NE, m_Value(inner), m_Zero()))) {
      return found;
    }
  }
}

/// The mask for a blend of floats of that type. If the truth compares such floats, it never leaves
/// the vector registers.
Truth mask_for(Builder& b, Value* truth, llvm::Type* type) {
  const Truth origin = origin_of(truth);
  const auto* comparison = llvm::dyn_cast<Comparison>(origin.value);
  if (comparison != nullptr && comparison->getOperand(0)->getType() == type) {
    const auto* found = std::ranges::find(kPredicates, comparison->getPredicate());
    if (found != kPredicates.end()) {
      return {b.CreateIntrinsic(type->isFloatTy() ? llvm::Intrinsic::x86_sse_cmp_ss
                                                  : llvm::Intrinsic::x86_sse2_cmp_sd,
                                llvm::ArrayRef<llvm::Type*>(),
                                {in_first_lane(b, comparison->getOperand(0)),
                                 in_first_lane(b, comparison->getOperand(1)),
                                 b.getInt8(found - kPredicates.begin())}),
              origin.negated};
    }
  }
  Value* bits = b.CreateSExt(truth, b.getIntNTy(type->getScalarSizeInBits()));
  return {in_first_lane(b, b.CreateBitCast(bits, type))};
}

}  // namespace

/// On x86, LLVM turns most selects of one float, or of whole vectors, into branches.
Number blend(Builder& b, Value* truth, Number yes, Number no) {
  llvm::Type* type = yes.real->getType()->getScalarType();
  if (truth != nullptr && Builder::lanes_of(truth) == 1 && type->isIntegerTy() &&
      yes.lanes() == 1 && no.lanes() == 1)
    return {b.unpredictable(truth, yes.real, no.real)};
  if (truth == nullptr || llvm::isa<llvm::Constant>(truth) || !b.features.x86 ||
      !b.features.rounding || Builder::lanes_of(truth) > 1 || yes.imaginary != nullptr)
    return choose(b, truth, yes, no);
  const unsigned bits = type->getScalarSizeInBits();
  if (const int lanes = std::max(yes.lanes(), no.lanes()); lanes > 1) {
    constexpr unsigned kMostBlendedBits = 512;  // Beyond a cache line, a branch saves loads.
    if (lanes * bits > kMostBlendedBits) return choose(b, truth, yes, no);
    llvm::Type* words = Builder::widened(b.getIntNTy(bits), lanes);
    const auto bits_of = [&](Number number) {
      return b.CreateBitCast(b.CreateFreeze(b.spread(number.real, lanes)), words);
    };
    // Frozen, or LLVM would make a select of it again.
    Value* mask = b.spread(b.CreateFreeze(b.CreateSExt(truth, b.getIntNTy(bits))), lanes);
    return {b.CreateBitCast(
        b.CreateOr(b.CreateAnd(bits_of(yes), mask), b.CreateAnd(bits_of(no), b.CreateNot(mask))),
        Builder::widened(type, lanes))};
  }
  const auto [mask, negated] = mask_for(b, truth, type);
  if (negated) std::swap(yes, no);
  Value* chosen = b.CreateIntrinsic(
      bits == 32 ? llvm::Intrinsic::x86_sse41_blendvps : llvm::Intrinsic::x86_sse41_blendvpd,
      llvm::ArrayRef<llvm::Type*>(), {in_first_lane(b, no.real), in_first_lane(b, yes.real), mask});
  return {b.CreateExtractElement(chosen, std::uint64_t{0})};
}

}  // namespace indexjit::cpu
