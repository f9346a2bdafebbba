#include "compiler/llvm/masked_moves.h"

#include <algorithm>

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
constexpr int kSmallestPage = 4096;
constexpr int kWordLanes = 64;
/// A round of the loop over a mask copies one lane for so many that the mask has, within a limit.
constexpr int kLanesPerCopy = 8, kMostCopiesInRound = 4;

int item_bytes(llvm::Type* type) { return static_cast<int>(type->getScalarSizeInBits() / 8); }

/// For very few lanes, a branch on each is as good as a loop.
bool is_left_to_llvm(const Builder& b, llvm::Type* type, Value* mask) {
  return has_masked_moves(b, type) || Builder::lanes_of(mask) <= 2 ||
         llvm::isa<llvm::Constant>(mask);
}

/// Calls `body` for the bits that are set, several in each round of a loop, whose end is then
/// easier to predict. The last bit fills up the last round.
void for_bits_in_rounds(Builder& b, Value* bits, int each, llvm::function_ref<void(Value*)> body) {
  if (each <= 1) return b.for_each_bit(bits, body);
  b.when(b.CreateIsNotNull(bits), [&] {
    Value* above = b.CreateBinaryIntrinsic(llvm::Intrinsic::ctlz, bits, b.getTrue());
    Value* last = b.CreateLShr(b.word(INT64_MIN), above);
    llvm::AllocaInst* left = b.variable(bits);
    const auto round = [&] {
      for (int turn = 0; turn < each; ++turn) {
        Value* rest = b.get(left);
        body(b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b.CreateOr(rest, last), b.getTrue()));
        b.set(left, b.CreateAnd(rest, b.CreateSub(rest, b.word(1))));
      }
    };
    b.while_loop([&] { return b.CreateIsNotNull(b.get(left)); }, round);
  });
}

/// Goes from one true bit to the next, so that no branch depends on a single lane.
void copy_lanes(Builder& b, llvm::Type* item, Value* to, Value* from, Value* mask) {
  const int lanes = Builder::lanes_of(mask);
  const int each = std::min(lanes / kLanesPerCopy, kMostCopiesInRound);
  for (int first = 0; first < lanes; first += kWordLanes) {
    Value* some = b.some_lanes(mask, first, std::min(lanes - first, kWordLanes));
    for_bits_in_rounds(b, b.mask_bits(some), each, [&](Value* bit) {
      Value* bytes = b.CreateMul(b.CreateAdd(bit, b.word(first)), b.word(item_bytes(item)));
      b.CreateAlignedStore(b.CreateAlignedLoad(item, b.at(from, bytes), kAnyAddress),
                           b.at(to, bytes), kAnyAddress);
    });
  }
}

/// Takes no branch: a lane that the mask leaves out is copied onto itself.
void copy_or_keep_lanes(Builder& b, llvm::Type* item, Value* to, Value* from, Value* mask) {
  Value* bits = b.opaque(b.mask_bits(mask));
  for (int lane = 0; lane < Builder::lanes_of(mask); ++lane) {
    Value* bytes = b.word(std::int64_t{lane} * item_bytes(item));
    Value* own = b.unpredictable(b.CreateIsNotNull(b.CreateAnd(bits, 1ULL << lane)), to, from);
    b.CreateAlignedStore(b.CreateAlignedLoad(item, b.at(from, bytes), kAnyAddress),
                         b.at(own, bytes), kAnyAddress);
  }
}

}  // namespace

bool has_masked_moves(const Builder& b, llvm::Type* type) {
  const bool avx2 = b.features.x86 && b.features.vector_bytes == 32;
  return b.features.avx512 || (avx2 && item_bytes(type) >= 4);
}

/// If one lane is readable and the vector lies within one page, all of it is.
Value* load_masked(Builder& b, llvm::Type* type, Value* pointer, Value* mask) {
  Value* zeros = llvm::Constant::getNullValue(type);
  if (is_left_to_llvm(b, type, mask))
    return b.CreateMaskedLoad(type, pointer, kAnyAddress, mask, zeros);
  mask = b.CreateFreeze(mask);
  Value* into_page = b.CreateAnd(b.CreatePtrToInt(pointer, b.getInt64Ty()), kSmallestPage - 1);
  Value* in_one_page = b.CreateICmpSLE(
      into_page, b.word(kSmallestPage - Builder::lanes_of(mask) * item_bytes(type)));
  llvm::AllocaInst* loaded = b.variable(zeros);
  const auto whole = [&] {
    b.set(loaded, b.CreateSelect(mask, b.CreateAlignedLoad(type, pointer, kAnyAddress), zeros));
  };
  const auto lane_by_lane = [&] {
    Value* spilled = b.local(type);
    b.CreateStore(zeros, spilled);
    copy_lanes(b, type->getScalarType(), spilled, pointer, mask);
    b.set(loaded, b.CreateLoad(type, spilled));
  };
  b.when(b.any(mask), [&] { b.either(in_one_page, whole, lane_by_lane, Odds::Likely); });
  return b.get(loaded);
}

void store_masked(Builder& b, Value* value, Value* pointer, Value* mask) {
  llvm::Type* type = value->getType();
  if (is_left_to_llvm(b, type, mask)) {
    b.CreateMaskedStore(value, pointer, kAnyAddress, mask);
    return;
  }
  mask = b.CreateFreeze(mask);
  const auto lane_by_lane = [&] {
    Value* spilled = b.local(type);
    b.CreateStore(value, spilled);
    llvm::Type* item = type->getScalarType();
    const auto by_bits = [&] { copy_lanes(b, item, pointer, spilled, mask); };
    const int lanes = Builder::lanes_of(mask);
    if (lanes > kWordLanes) return by_bits();
    // The two draw at about a third of the lanes.
    b.either(
        b.CreateICmpSGT(b.count_truths(mask), b.word(lanes * 3 / 8)),
        [&] { copy_or_keep_lanes(b, item, pointer, spilled, mask); }, by_bits);
  };
  b.either(b.any(b.CreateNot(mask)), lane_by_lane,
           [&] { b.CreateAlignedStore(value, pointer, kAnyAddress); });
}

}  // namespace indexjit::cpu
