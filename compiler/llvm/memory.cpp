// Moves elements between memory and registers, at any alignment and in either byte order.
#include <llvm/Analysis/VectorUtils.h>

#include "compiler/llvm/elements.h"
#include "compiler/llvm/masked_moves.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);

/// Memory that is safe to read in place of an element that must not be.
Value* zeros(Builder& b, llvm::Type* type) {
  constexpr std::size_t kLeastBytes = 64;  // So that most loads share one table.
  const std::size_t bytes =
      std::max(kLeastBytes, type->getPrimitiveSizeInBits().getFixedValue() / 8);
  return b.constant_table("zeros" + std::to_string(bytes), std::vector<std::uint8_t>(bytes));
}

Value* as_integer(Builder& b, Value* value) {
  llvm::Type* type = value->getType();
  return b.CreateBitCast(value, type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits())));
}

Value* in_order(Builder& b, Value* value, DType dtype) {
  if (!dtype.swapped) return value;
  return b.CreateBitCast(b.CreateUnaryIntrinsic(llvm::Intrinsic::bswap, as_integer(b, value)),
                         value->getType());
}

Value* load_parts(Builder& b, llvm::Type* type, Value* pointer, Value* mask) {
  if (Builder::lanes_of(pointer) > 1) {
    return b.CreateMaskedGather(type, pointer, kAnyAddress,
                                b.spread(mask, Builder::lanes_of(pointer)),
                                llvm::Constant::getNullValue(type));
  }
  if (Builder::lanes_of(mask) > 1) return load_masked(b, type, pointer, mask);
  if (mask != nullptr) pointer = b.unpredictable(mask, pointer, zeros(b, type));
  return b.CreateAlignedLoad(type, pointer, kAnyAddress);
}

void store_parts(Builder& b, Value* value, Value* pointer, Value* mask) {
  if (Builder::lanes_of(pointer) > 1) {
    b.CreateMaskedScatter(value, pointer, kAnyAddress, b.spread(mask, Builder::lanes_of(pointer)));
  } else if (Builder::lanes_of(mask) > 1) {
    store_masked(b, value, pointer, mask);
  } else {
    b.when(mask, [&] { b.CreateAlignedStore(value, pointer, kAnyAddress); });
  }
}

/// A place with a step as one pointer for each lane.
Value* lane_pointers(Builder& b, const Place& place) {
  Value* stride = b.spread(b.word(std::int64_t{place.step} * place.dtype.size), place.lanes);
  return b.at(place.pointer, b.CreateMul(b.iota(place.lanes), stride));
}

/// Loads whole vectors from the first element to the last, and picks the elements out of them.
Value* load_stepped(Builder& b, llvm::Type* type, const Place& place, Value* mask) {
  if (Builder::lanes_of(mask) > 1) return load_parts(b, type, lane_pointers(b, place), mask);
  const int lanes = place.lanes;
  const int last_start = (lanes - 1) * (place.step - 1);
  llvm::SmallVector<Value*, kMaxVectorStep> vectors;
  for (int start = 0; start < last_start + lanes; start += lanes) {
    const std::int64_t bytes = std::int64_t{std::min(start, last_start)} * place.dtype.size;
    vectors.push_back(load_parts(b, type, b.at(place.pointer, b.word(bytes)), mask));
  }
  const int last = (static_cast<int>(vectors.size()) - 1) * lanes;  // Where the last vector lands.
  llvm::SmallVector<int, 64> picks;
  for (int item = 0; item < lanes * place.step; item += place.step) {
    picks.push_back(item < last ? item : item - last_start + last);
  }
  return b.CreateShuffleVector(llvm::concatenateVectors(b, vectors), picks);
}

/// What lies between the elements is never written: another thread may own it.
void store_stepped(Builder& b, Value* value, const Place& place, Value* mask) {
  if (Builder::lanes_of(mask) > 1) return store_parts(b, value, lane_pointers(b, place), mask);
  b.when(mask, [&] {
    if (!b.features.avx512) {
      for (int lane = 0; lane < place.lanes; ++lane) {
        const std::int64_t bytes = std::int64_t{lane} * place.step * place.dtype.size;
        store_parts(b, b.some_lanes(value, lane, 1), b.at(place.pointer, b.word(bytes)), nullptr);
      }
      return;
    }
    llvm::SmallVector<llvm::Constant*, 64> written;
    for (int item = 0; item < place.lanes * place.step; ++item)
      written.push_back(b.getInt1(item % place.step == 0));
    store_parts(b,
                b.CreateShuffleVector(value, llvm::createReplicatedMask(place.step, place.lanes)),
                place.pointer, llvm::ConstantVector::get(written));
  });
}

Value* reversed(Builder& b, Value* value) {
  return Builder::lanes_of(value) > 1 ? b.CreateVectorReverse(value) : value;
}

/// The elements of a place with a step of -1, from the lowest address on.
Place forwards(Builder& b, const Place& place) {
  return {b.at(place.pointer, b.word(std::int64_t{1 - place.lanes} * place.dtype.size)),
          place.lanes, place.dtype};
}

bool is_interleaved(const Place& place) {
  return is_complex(place.dtype) && place.lanes > 1 && Builder::lanes_of(place.pointer) == 1;
}

/// A mask over complex numbers as one over their parts.
Value* doubled(Builder& b, Value* mask) {
  const int lanes = Builder::lanes_of(mask);
  return lanes == 1 ? mask : b.CreateShuffleVector(mask, llvm::createReplicatedMask(2, lanes));
}

Value* imaginary_address(Builder& b, const Place& place) {
  return b.at(place.pointer, b.word(place.dtype.size / 2));
}

}  // namespace

llvm::Type* part_type(Builder& b, DType dtype) {
  const DType part = component(dtype);
  if (!is_real(part) || is_half(part)) return b.getIntNTy(part.size * 8);
  return part.size == 4 ? b.getFloatTy() : b.getDoubleTy();
}

Number spread(Builder& b, Number number, int lanes) {
  return number.map([&](Value* part) { return b.spread(part, lanes); });
}

Number choose(Builder& b, Value* truth, Number yes, Number no) {
  return {b.choose(truth, yes.real, no.real), b.choose(truth, yes.imaginary, no.imaginary)};
}

Number from_words(Builder& b, Value* low, Value* high, DType dtype) {
  const auto part = [&](Value* word) {
    return b.CreateBitCast(b.CreateTrunc(word, b.getIntNTy(component(dtype).size * 8)),
                           part_type(b, dtype));
  };
  if (!is_complex(dtype)) return {part(low)};
  return {part(low), part(dtype.size == 16 ? high : b.CreateLShr(low, 32))};
}

Number identity(Builder& b, Combine how, DType dtype) {
  const auto bits = to_bits(indexjit::identity(how, dtype), dtype);
  return from_words(b, b.word(bits[0].value()), b.word(bits[1].value()), dtype);
}

Value* same_bits(Builder& b, Number x, Number y) {
  y = spread(b, y, x.lanes());
  const auto same = [&](Value* p, Value* q) {
    return b.CreateICmpEQ(as_integer(b, p), as_integer(b, q));
  };
  return b.both(same(x.real, y.real),
                x.imaginary == nullptr ? nullptr : same(x.imaginary, y.imaginary));
}

Number load(Builder& b, const Place& place, Value* mask) {
  if (place.step == -1) return {reversed(b, load(b, forwards(b, place), reversed(b, mask)).real)};
  llvm::Type* part = part_type(b, place.dtype);
  Number number;
  if (place.step > 1 && place.lanes > 1) {
    number.real = load_stepped(b, Builder::widened(part, place.lanes), place, mask);
  } else if (is_interleaved(place)) {
    Value* pairs =
        load_parts(b, Builder::widened(part, 2 * place.lanes), place.pointer, doubled(b, mask));
    number = {b.CreateShuffleVector(pairs, llvm::createStrideMask(0, 2, place.lanes)),
              b.CreateShuffleVector(pairs, llvm::createStrideMask(1, 2, place.lanes))};
  } else {
    llvm::Type* type = Builder::widened(part, place.lanes);
    number.real = load_parts(b, type, place.pointer, mask);
    if (is_complex(place.dtype))
      number.imaginary = load_parts(b, type, imaginary_address(b, place), mask);
  }
  if (place.dtype.kind == Kind::Bool) return cast(b, number, u8, boolean);
  return number.map([&](Value* value) { return in_order(b, value, place.dtype); });
}

void store(Builder& b, const Place& place, Number number, Value* mask) {
  if (place.step == -1)
    return store(b, forwards(b, place), {reversed(b, number.real)}, reversed(b, mask));
  number = spread(b, number, place.lanes).map([&](Value* value) {
    return in_order(b, value, place.dtype);
  });
  if (place.step > 1 && place.lanes > 1) return store_stepped(b, number.real, place, mask);
  if (is_interleaved(place)) {
    Value* pairs = b.CreateShuffleVector(number.real, number.imaginary,
                                         llvm::createInterleaveMask(place.lanes, 2));
    return store_parts(b, pairs, place.pointer, doubled(b, mask));
  }
  store_parts(b, number.real, place.pointer, mask);
  if (is_complex(place.dtype)) store_parts(b, number.imaginary, imaginary_address(b, place), mask);
}

void stream(Builder& b, Value* line, Value* vector) {
  auto* yes = llvm::MDNode::get(b.getContext(), llvm::ConstantAsMetadata::get(b.getInt32(1)));
  b.CreateAlignedStore(vector, line, llvm::Align(kCacheLine))
      ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
}

void finish_streaming(Builder& b) { b.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); }

Value* are_ordinary(Builder& b, Combine how, Value* floats, Value* watched) {
  Value* zero = llvm::ConstantFP::getNegativeZero(floats->getType());
  // One comparison finds NaNs and both zeros, or NaNs and a value that is rare.
  if (how == Combine::Max && watched == nullptr)
    return b.CreateNot(b.any(b.CreateFCmpUEQ(floats, zero)));
  Value* special =
      how == Combine::Max ? b.CreateFCmpUEQ(floats, watched) : b.CreateFCmpUNO(floats, floats);
  return b.CreateNot(b.any(b.CreateOr(special, same_bits(b, {floats}, {zero}))));
}

Value* ordinary_extreme(Builder& b, Combine how, Value* current, Value* value) {
  Value* wins =
      how == Combine::Max ? b.CreateFCmpOGT(value, current) : b.CreateFCmpOLT(value, current);
  return b.CreateSelect(wins, value, current);
}

void update_ordinary(Builder& b, Combine how, const Place& place, Value* value, Value* mask) {
  b.when(mask, [&] { store(b, place, {ordinary_extreme(b, how, load(b, place).real, value)}); });
}

void update_or_discard(Builder& b, Combine how, const Place& place, Number value, Value* truth) {
  if (truth == nullptr) return update(b, how, place, value);
  value = value.map([&](Value* part) { return b.CreateFreeze(part); });
  if (how != Combine::Set)
    value = combine(b, how, native(place.dtype), load(b, place, truth), value);
  Value* discarded = b.local(b.getInt64Ty(), 2);
  store(b, {b.unpredictable(truth, place.pointer, discarded), 1, place.dtype}, value);
}

void update(Builder& b, Combine how, const Place& place, Number value, Value* mask) {
  if (how == Combine::Set) return store(b, place, value, mask);
  const bool per_lane = Builder::lanes_of(mask) > 1;
  b.when(per_lane ? nullptr : mask, [&] {
    Value* lanes = per_lane ? mask : nullptr;
    const Number current = load(b, place, lanes);
    store(b, place, combine(b, how, native(place.dtype), current, value), lanes);
  });
}

}  // namespace indexjit::cpu
