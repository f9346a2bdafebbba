// Casts between element types. Halves are converted inline where the CPU can't do it, since a
// kernel may call no helper library.
#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/llvm/elements.h"

namespace indexjit::cpu {
namespace {

using llvm::Type;

Type* like(Value* value, Type* scalar) { return value->getType()->getWithNewType(scalar); }
Value* real_like(Value* value, double number) {
  return llvm::ConstantFP::get(value->getType(), number);
}
Value* number_like(Value* value, std::int64_t number) {
  return Builder::constant_like(value, number);
}

/// LLVM converts three halves one by one, unless their vector is filled up. For other odd lengths
/// that loses as often as it gains.
Value* in_round_vector(Builder& b, Value* vector, llvm::function_ref<Value*(Value*)> convert) {
  if (Builder::lanes_of(vector) != 3) return convert(vector);
  return b.some_lanes(convert(b.CreateShuffleVector(vector, {0, 1, 2, 2})), 0, 3);
}

Value* half_to_float(Builder& b, Value* half, DType from) {
  Type* real = like(half, b.getFloatTy());
  Value* bits = b.CreateZExt(half, like(half, b.getInt32Ty()));
  if (from.kind == Kind::BFloat) return b.CreateBitCast(b.CreateShl(bits, 16), real);
  if (b.features.half_conversions && b.features.x86 && Builder::lanes_of(half) == 1) {
    // LLVM would insert a single half into whatever a register last held. That chains each point to
    // the one before, with all of its waits for memory. The fence keeps the other lanes zero.
    llvm::Type* floats = Builder::widened(b.getFloatTy(), 4);
    Value* alone = b.CreateInsertElement(llvm::Constant::getNullValue(floats),
                                         b.CreateBitCast(bits, real), std::uint64_t{0});
    Value* halves =
        b.CreateBitCast(b.CreateArithmeticFence(alone, floats), Builder::widened(b.getHalfTy(), 8));
    return b.CreateExtractElement(b.CreateFPExt(b.some_lanes(halves, 0, 4), floats),
                                  std::uint64_t{0});
  }
  if (b.features.half_conversions) {
    return in_round_vector(b, half, [&](Value* all) {
      return b.CreateFPExt(b.CreateBitCast(all, like(all, b.getHalfTy())),
                           like(all, b.getFloatTy()));
    });
  }
  Value* magnitude = b.CreateShl(b.CreateAnd(bits, 0x7fff), 13);
  // No float on the way is subnormal, so a thread that flushes those gets the same.
  Value* normal = b.CreateAdd(magnitude, number_like(bits, 112 << 23));
  Value* steps = b.CreateSIToFP(b.CreateAnd(bits, 0x3ff), real);
  Value* tiny = b.CreateBitCast(b.CreateFMul(steps, real_like(steps, 0x1p-24)), bits->getType());
  Value* finite =
      b.CreateSelect(b.CreateICmpULT(magnitude, number_like(bits, 1 << 23)), tiny, normal);
  Value* infinity = number_like(bits, 0x7c00 << 13);
  Value* special = b.CreateOr(
      magnitude, b.CreateSelect(b.CreateICmpUGT(magnitude, infinity), number_like(bits, 0x7fc00000),
                                number_like(bits, 0x7f800000)));
  Value* result = b.CreateSelect(b.CreateICmpULT(magnitude, infinity), finite, special);
  return b.CreateBitCast(b.CreateOr(result, b.CreateShl(b.CreateAnd(bits, 0x8000), 16)), real);
}

/// Drops the low `shift` bits, rounding to even.
Value* round_off(Builder& b, Value* bits, int shift) {
  Value* odd = b.CreateAnd(b.CreateLShr(bits, shift), 1);
  Value* bias = b.CreateAdd(odd, number_like(bits, (1 << (shift - 1)) - 1));
  return b.CreateLShr(b.CreateAdd(bits, bias), shift);
}

Value* float_to_half(Builder& b, Value* real, DType to) {
  Type* half = like(real, b.getInt16Ty());
  if (to.kind == Kind::Float && b.features.half_conversions) {
    return in_round_vector(b, real, [&](Value* all) {
      return b.CreateBitCast(b.CreateFPTrunc(all, like(all, b.getHalfTy())),
                             like(all, b.getInt16Ty()));
    });
  }
  Value* bits = b.CreateBitCast(real, like(real, b.getInt32Ty()));
  Value* is_nan = b.CreateFCmpUNO(real, real);
  if (to.kind == Kind::BFloat) {
    Value* quiet = b.CreateOr(b.CreateLShr(bits, 16), 0x40);
    return b.CreateTrunc(b.CreateSelect(is_nan, quiet, round_off(b, bits, 16)), half);
  }
  Value* magnitude = b.CreateAnd(bits, 0x7fffffff);
  // Adding 0.5 leaves a subnormal half's bits, rounded, at the bottom of the float.
  Value* shifted = b.CreateFAdd(b.CreateBitCast(magnitude, real->getType()), real_like(real, 0.5));
  Value* subnormal =
      b.CreateSub(b.CreateBitCast(shifted, bits->getType()), number_like(bits, 0x3f000000));
  Value* normal = round_off(b, b.CreateSub(magnitude, number_like(bits, 112 << 23)), 13);
  normal = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, normal, number_like(bits, 0x7c00));
  Value* result =
      b.CreateSelect(b.CreateICmpULT(magnitude, number_like(bits, 113 << 23)), subnormal, normal);
  result = b.CreateSelect(is_nan, b.CreateOr(b.CreateAnd(b.CreateLShr(bits, 13), 0x3ff), 0x7e00),
                          result);
  return b.CreateTrunc(b.CreateOr(result, b.CreateAnd(b.CreateLShr(bits, 16), 0x8000)), half);
}

/// Rounds to odd, which makes a later rounding to a half the only one that counts.
Value* to_odd_float(Builder& b, Value* value, DType from) {
  if (from == i64 || from == u64) {  // One that a double can't hold is itself rounded to odd first.
    constexpr std::int64_t kDropped = 0x7ff;
    Value* size = from == i64 ? b.CreateXor(value, b.CreateAShr(value, 63)) : value;
    Value* sticky = b.CreateAdd(b.CreateAnd(value, kDropped), number_like(value, kDropped));
    Value* odd = b.CreateAnd(b.CreateOr(value, sticky), number_like(value, ~kDropped));
    value = b.CreateSelect(b.CreateIsNull(b.CreateLShr(size, 53)), value, odd);
  }
  Type* wide_type = like(value, b.getDoubleTy());
  Value* wide = from == f64              ? value
                : from.kind == Kind::Int ? b.CreateSIToFP(value, wide_type)
                                         : b.CreateUIToFP(value, wide_type);
  Value* near = b.CreateFPTrunc(wide, like(wide, b.getFloatTy()));
  Value* back = b.CreateFPExt(near, wide_type);
  const auto size = [&](Value* x) { return b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); };
  Type* word = like(wide, b.getInt32Ty());
  Value* overshot = b.CreateZExt(b.CreateFCmpOGT(size(back), size(wide)), word);
  Value* inexact = b.CreateZExt(b.CreateFCmpONE(back, wide), word);
  return b.CreateBitCast(b.CreateOr(b.CreateSub(b.CreateBitCast(near, word), overshot), inexact),
                         near->getType());
}

/// Before AVX-512, x86 converts vectors of floats only to int32s. Those will mostly do, and
/// `in_full` is for the rest.
Value* by_way_of_int32(Builder& b, Value* reals, llvm::function_ref<Value*(Value*)> in_full) {
  reals = b.CreateFreeze(reals);  // An idle lane has no value, and a branch will depend on it.
  Value* fits = b.CreateFCmpOLT(b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, reals),
                                real_like(reals, 0x1p31));
  llvm::AllocaInst* whole = b.variable(b.CreateSExt(
      b.CreateFPToSI(reals, like(reals, b.getInt32Ty())), like(reals, b.getInt64Ty())));
  b.when(b.any(b.CreateNot(fits)), [&] { b.set(whole, in_full(reals)); }, Odds::Unlikely);
  return b.get(whole);
}

/// The same holds for the way back.
Value* int64s_to_reals(Builder& b, Value* wholes, Type* type) {
  wholes = b.CreateFreeze(wholes);
  llvm::AllocaInst* reals =
      b.variable(b.CreateSIToFP(b.CreateTrunc(wholes, like(wholes, b.getInt32Ty())), type));
  Value* excess = nullptr;
  for (Value* some :
       b.in_registers(b.CreateAdd(wholes, number_like(wholes, -std::int64_t{INT32_MIN}))))
    excess = excess == nullptr ? some : b.CreateOr(excess, some);
  b.when(
      b.any(b.CreateIsNotNull(b.CreateLShr(excess, 32))),
      [&] { b.set(reals, b.CreateSIToFP(wholes, type)); }, Odds::Unlikely);
  return b.get(reals);
}

Value* real_to_integer(Builder& b, Value* real, DType to) {
  const bool wide = to.size == 8 || to == u32;
  const double limit = wide ? 0x1p63 : 0x1p31;
  const auto convert = [&](Value* x) -> Value* {
    if (wide && b.features.x86 && Builder::lanes_of(x) == 1) {  // It gives that lowest by itself.
      const bool single = x->getType()->isFloatTy();
      return b.CreateIntrinsic(
          single ? llvm::Intrinsic::x86_sse_cvttss2si64 : llvm::Intrinsic::x86_sse2_cvttsd2si64,
          llvm::ArrayRef<Type*>(), {b.spread(x, single ? 4 : 2)});
    }
    Value* fits =
        b.CreateFCmpOLT(b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), real_like(x, limit));
    return b.CreateFPToSI(b.CreateSelect(fits, x, real_like(x, -limit)),
                          like(x, b.getIntNTy(wide ? 64 : 32)));
  };
  const bool by_lane = wide && b.features.x86 && !b.features.avx512 && Builder::lanes_of(real) > 1;
  Value* whole = by_lane ? by_way_of_int32(b, real, convert) : convert(real);
  if (to != u64) return b.CreateTrunc(whole, like(real, part_type(b, to)));
  Value* upper = convert(b.CreateFSub(real, real_like(real, limit)));
  return b.CreateSelect(b.CreateFCmpOGE(real, real_like(real, limit)),
                        b.CreateXor(upper, number_like(upper, INT64_MIN)), whole);
}

Value* cast_part(Builder& b, Value* value, DType from, DType to) {
  if (from == to) return value;
  if (is_half(from)) return cast_part(b, half_to_float(b, value, from), f32, to);
  if (is_half(to)) {
    // A float holds every integer that a float16 doesn't overflow on.
    const bool rounds = from == f64 || (is_integer(from) && from.size >= 4 && to != f16);
    return float_to_half(b, rounds ? to_odd_float(b, value, from) : cast_part(b, value, from, f32),
                         to);
  }
  Type* type = like(value, part_type(b, to));
  if (to == boolean) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return b.CreateZExt(is_real(from) ? b.CreateFCmpUNE(value, zero) : b.CreateICmpNE(value, zero),
                        type);
  }
  if (is_real(from))
    return is_real(to) ? b.CreateFPCast(value, type) : real_to_integer(b, value, to);
  const bool is_signed = from.kind == Kind::Int;
  if (!is_real(to)) return b.CreateIntCast(value, type, is_signed);
  if (from == i64 && b.features.x86 && !b.features.avx512 && Builder::lanes_of(value) >= 4)
    return int64s_to_reals(b, value, type);
  return is_signed ? b.CreateSIToFP(value, type) : b.CreateUIToFP(value, type);
}

}  // namespace

Value* result_as_bfloat(Builder& b, Value* real) {
  Value* bits = b.CreateBitCast(real, like(real, b.getInt32Ty()));
  return b.CreateTrunc(round_off(b, bits, 16), like(real, b.getInt16Ty()));
}

Number bitcast(Builder& b, Number number, DType to) {
  return {b.CreateBitCast(number.real, like(number.real, part_type(b, to)))};
}

Number cast(Builder& b, Number number, DType from, DType to) {
  const Number parts = number.map([&](Value* part) {
    return cast_part(b, part, component(native(from)), component(native(to)));
  });
  if (is_complex(to) == is_complex(from)) return parts;
  if (is_complex(to)) return {parts.real, llvm::Constant::getNullValue(parts.real->getType())};
  return {to == boolean ? b.CreateOr(parts.real, parts.imaginary) : parts.real};
}

}  // namespace indexjit::cpu
