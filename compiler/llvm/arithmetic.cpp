// Arithmetic and combiners. No operation carries a fast-math flag, so none is fused or reordered.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <bit>
#include <cmath>

#include "compiler/ir/error.h"
#include "compiler/llvm/elements.h"

namespace indexjit::cpu {
namespace {

Value* divide_whole(Builder& b, Op op, bool is_signed, Value* x, Value* y) {
  Value* zero = Builder::constant_like(x, 0);
  Value* by_zero = b.CreateICmpEQ(y, zero);
  // The hardware traps on both of these divisors, the second with the lowest dividend.
  Value* by_minus_one = b.CreateICmpEQ(y, Builder::constant_like(y, is_signed ? -1 : 0));
  Value* divisor =
      b.CreateSelect(b.CreateOr(by_zero, by_minus_one), Builder::constant_like(y, 1), y);
  Value* quotient = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  Value* rest = b.CreateSub(x, b.CreateMul(quotient, divisor));
  if (is_signed) {
    Value* rounds =
        b.CreateAnd(b.CreateICmpNE(rest, zero), b.CreateICmpSLT(b.CreateXor(rest, divisor), zero));
    quotient = b.CreateAdd(quotient, b.CreateSExt(rounds, x->getType()));
    quotient = b.CreateSelect(by_minus_one, b.CreateNeg(x), quotient);
    rest = b.CreateSelect(rounds, b.CreateAdd(rest, divisor), rest);
  }
  return op == Op::Modulo ? rest : b.CreateSelect(by_zero, zero, quotient);
}

Value* multiply_high(Builder& b, Value* x, Value* y) {
  llvm::Type* wide = x->getType()->getWithNewType(b.getInt128Ty());
  Value* product = b.CreateMul(b.CreateZExt(x, wide), b.CreateZExt(y, wide));
  return b.CreateTrunc(b.CreateLShr(product, 64), x->getType());
}

Value* shift(Builder& b, Op op, DType dtype, Value* x, Value* count) {
  Value* most = Builder::constant_like(x, dtype.size * 8 - 1);
  Value* within = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, most);
  if (op == Op::ShiftRight && dtype.kind == Kind::Int) return b.CreateAShr(x, within);
  return b.CreateSelect(b.CreateICmpULE(count, most),
                        op == Op::ShiftLeft ? b.CreateShl(x, within) : b.CreateLShr(x, within),
                        Builder::constant_like(x, 0));
}

Value* compute_integer(Builder& b, Op op, DType dtype, Value* x, Value* y) {
  const bool is_signed = dtype.kind == Kind::Int;
  switch (op) {
    case Op::Negate: return b.CreateNeg(x);
    case Op::Conjugate: return x;
    case Op::Add: return dtype == boolean ? b.CreateOr(x, y) : b.CreateAdd(x, y);
    case Op::Subtract: return b.CreateSub(x, y);
    case Op::Multiply: return dtype == boolean ? b.CreateAnd(x, y) : b.CreateMul(x, y);
    case Op::FloorDivide:
    case Op::Modulo: return divide_whole(b, op, is_signed, x, y);
    case Op::MultiplyHigh: return multiply_high(b, x, y);
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(b, op, dtype, x, y);
    case Op::BitAnd: return b.CreateAnd(x, y);
    case Op::BitOr: return b.CreateOr(x, y);
    case Op::BitXor: return b.CreateXor(x, y);
    case Op::Minimum:
      return b.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, x,
                                     y);
    case Op::Maximum:
      return b.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, x,
                                     y);
    default: internal_error("not an integer operation");
  }
}

Value* real_like(Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

/// Without the instruction LLVM would call the maths library, which a kernel can't.
Value* round_real(Builder& b, Op op, Value* x) {
  if (b.features.rounding)
    return b.CreateUnaryIntrinsic(
        op == Op::Floor ? llvm::Intrinsic::floor : llvm::Intrinsic::nearbyint, x);
  Value* size = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  // From here on, every number is whole.
  Value* limit = real_like(x, x->getType()->getScalarType()->isFloatTy() ? 0x1p23 : 0x1p52);
  Value* near = b.CreateCopySign(b.CreateFSub(b.CreateFAdd(size, limit), limit), x);
  if (op == Op::Floor)
    near = b.CreateSelect(b.CreateFCmpOGT(near, x), b.CreateFSub(near, real_like(x, 1)), near);
  return b.CreateSelect(b.CreateFCmpOLT(size, limit), near, x);
}

/// Long division: doubles the divisor as far as it fits, and then halves it again. Every step is
/// exact.
Value* remainder_real(Builder& b, Value* x, Value* y) {
  Value* size = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  Value* given = b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, y);
  Value* defined = b.CreateAnd(b.CreateFCmpOLT(size, real_like(x, HUGE_VAL)),
                               b.CreateFCmpOGT(given, real_like(x, 0)));
  Value* divisor = b.CreateSelect(defined, given, real_like(x, HUGE_VAL));
  llvm::AllocaInst* rest = b.variable(b.CreateSelect(defined, size, real_like(x, 0)));
  llvm::AllocaInst* step = b.variable(divisor);
  const auto doubled = [&] { return b.CreateFAdd(b.get(step), b.get(step)); };
  const auto grows = [&] {
    return b.CreateAnd(b.CreateFCmpOLE(doubled(), b.get(rest)),
                       b.CreateFCmpOGT(doubled(), b.get(step)));
  };
  b.while_loop([&] { return b.any(grows()); },
               [&] { b.set(step, b.CreateSelect(grows(), doubled(), b.get(step))); });
  const auto goes_on = [&] {
    return b.CreateAnd(b.CreateFCmpOGE(b.get(step), divisor),
                       b.CreateFCmpOGE(b.get(rest), divisor));
  };
  b.while_loop([&] { return b.any(goes_on()); },
               [&] {
                 Value* fits = b.CreateAnd(goes_on(), b.CreateFCmpOGE(b.get(rest), b.get(step)));
                 b.set(rest,
                       b.CreateSelect(fits, b.CreateFSub(b.get(rest), b.get(step)), b.get(rest)));
                 b.set(step, b.CreateFMul(b.get(step), real_like(x, 0.5)));
               });
  return b.CreateSelect(defined, b.CreateCopySign(b.get(rest), x),
                        llvm::ConstantFP::getQNaN(x->getType()));
}

Value* compare(Builder& b, Op op, DType dtype, Value* x, Value* y) {
  using P = llvm::CmpInst::Predicate;
  const auto pick = [&](P less, P less_equal, P equal) {
    return b.CreateCmp(op == Op::Less ? less : op == Op::LessEqual ? less_equal : equal, x, y);
  };
  if (is_inexact(dtype)) return pick(P::FCMP_OLT, P::FCMP_OLE, P::FCMP_OEQ);
  return dtype.kind == Kind::Int ? pick(P::ICMP_SLT, P::ICMP_SLE, P::ICMP_EQ)
                                 : pick(P::ICMP_ULT, P::ICMP_ULE, P::ICMP_EQ);
}

Value* compute_real(Builder& b, Op op, Value* x, Value* y) {
  switch (op) {
    case Op::Negate: return b.CreateFNeg(x);
    case Op::Conjugate: return x;
    case Op::Add: return b.CreateFAdd(x, y);
    case Op::Subtract: return b.CreateFSub(x, y);
    case Op::Multiply: return b.CreateFMul(x, y);
    case Op::Divide: return b.CreateFDiv(x, y);
    case Op::Remainder: return remainder_real(b, x, y);
    case Op::Floor:
    case Op::Round: return round_real(b, op, x);
    case Op::Sqrt: return b.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x);
    default: internal_error("not a real operation");
  }
}

Number divide_complex(Builder& b, Number x, Number y) {
  const auto size = [&](Value* part) {
    return b.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, part);
  };
  const auto real = [&](double value) { return llvm::ConstantFP::get(x.real->getType(), value); };
  Value* flat = b.CreateFCmpOGE(size(y.real), size(y.imaginary));
  Value* large = b.CreateSelect(flat, y.real, y.imaginary);
  Value* small = b.CreateSelect(flat, y.imaginary, y.real);
  Value* ratio = b.CreateFDiv(small, large);
  Value* scale = b.CreateFDiv(real(1), b.CreateFAdd(large, b.CreateFMul(small, ratio)));
  const Number scaled = x.map([&](Value* part) { return b.CreateFMul(part, ratio); });
  const Number sums = choose(
      b, flat, {b.CreateFAdd(x.real, scaled.imaginary), b.CreateFSub(x.imaginary, scaled.real)},
      {b.CreateFAdd(scaled.real, x.imaginary), b.CreateFSub(scaled.imaginary, x.real)});
  Value* by_zero = b.CreateAnd(flat, b.CreateFCmpOEQ(y.real, real(0)));
  return choose(b, by_zero, x.map([&](Value* part) { return b.CreateFDiv(part, real(0)); }),
                sums.map([&](Value* part) { return b.CreateFMul(part, scale); }));
}

Number compute_complex(Builder& b, Op op, Number x, Number y) {
  if (op == Op::Conjugate) return {x.real, b.CreateFNeg(x.imaginary)};
  if (op == Op::Imaginary) return {x.imaginary};
  if (op == Op::Divide) return divide_complex(b, x, y);
  if (op != Op::Multiply) {
    return {compute_real(b, op, x.real, y.real), compute_real(b, op, x.imaginary, y.imaginary)};
  }
  return {b.CreateFSub(b.CreateFMul(x.real, y.real), b.CreateFMul(x.imaginary, y.imaginary)),
          b.CreateFAdd(b.CreateFMul(x.real, y.imaginary), b.CreateFMul(x.imaginary, y.real))};
}

/// Whether any lane of either has a NaN. LLVM would pack the truths of several registers together,
/// where an `or` is enough. With AVX2, only the x86 intrinsic prevents that.
Value* any_unordered(Builder& b, Value* x, Value* y) {
  constexpr std::uint8_t kUnordered = 3;
  const std::vector<Value*> firsts = b.in_registers(x);
  const std::vector<Value*> seconds = b.in_registers(y);
  const bool avx2 = firsts.size() > 1 && b.features.x86 && b.features.vector_bytes == 32;
  const auto compare_pair = [&](Value* first, Value* second) {
    if (!avx2) return b.CreateFCmpUNO(first, second);
    llvm::Type* type = first->getType();
    const unsigned bits = type->getScalarSizeInBits();
    Value* mask = b.CreateIntrinsic(
        bits == 32 ? llvm::Intrinsic::x86_avx_cmp_ps_256 : llvm::Intrinsic::x86_avx_cmp_pd_256,
        llvm::ArrayRef<llvm::Type*>(), {first, second, b.getInt8(kUnordered)});
    return b.CreateBitCast(mask, type->getWithNewType(b.getIntNTy(bits)));
  };
  Value* found = compare_pair(firsts[0], seconds[0]);
  for (std::size_t at = 1; at < firsts.size(); ++at)
    found = b.CreateOr(found, compare_pair(firsts[at], seconds[at]));
  return b.any(avx2 ? b.CreateIsNeg(found) : found);
}

/// Each of the two selects is one instruction. They differ only for a NaN, and for zeros of
/// opposite sign, which their bits then decide.
Value* extreme_real(Builder& b, Combine how, Value* current, Value* value) {
  llvm::Type* type = current->getType();
  const auto pick = [&](Value* x, Value* y) {
    Value* wins = how == Combine::Max ? b.CreateFCmpOGT(x, y) : b.CreateFCmpOLT(x, y);
    return b.CreateBitCast(b.CreateSelect(wins, x, y),
                           type->getWithNewType(b.getIntNTy(type->getScalarSizeInBits())));
  };
  Value* one = pick(current, value);
  Value* other = pick(value, current);
  Value* result =
      b.CreateBitCast(how == Combine::Max ? b.CreateAnd(one, other) : b.CreateOr(one, other), type);
  // Sorting out NaNs would take as many instructions again, so it waits until there is one.
  llvm::AllocaInst* chosen = b.variable(result);
  const auto keep_nans = [&] {
    // Of two NaNs, the one with the higher bits survives, so that their order makes no difference.
    const auto nan_bits = [&](Value* x) {
      Value* bits = b.CreateBitCast(x, one->getType());
      return b.CreateSelect(b.CreateFCmpUNO(x, x), bits, Builder::constant_like(bits, 0));
    };
    Value* nan = b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, nan_bits(current), nan_bits(value));
    b.set(chosen, b.CreateSelect(b.CreateIsNull(nan), result, b.CreateBitCast(nan, type)));
  };
  // LLVM would collect the truths of 3 or 6 lanes one by one.
  const auto padded = [&](Value* x) {
    const auto lanes = static_cast<unsigned>(Builder::lanes_of(x));
    if (std::has_single_bit(lanes)) return x;
    return b.CreateShuffleVector(x, llvm::Constant::getNullValue(type),
                                 llvm::createSequentialMask(0, std::bit_ceil(lanes), 0));
  };
  b.when(any_unordered(b, padded(current), padded(value)), keep_nans, Odds::Unlikely);
  return b.get(chosen);
}

/// Compares halves by their bits, which needs no conversion and keeps a NaN's payload.
Value* extreme_half(Builder& b, Combine how, DType dtype, Value* current, Value* value) {
  const unsigned bits = dtype.size * 8;
  const auto infinity = static_cast<std::int64_t>(indexjit::identity(Combine::Min, dtype).low);
  const auto rank = [&](Value* real) {
    Value* raw = b.CreateBitCast(real, real->getType()->getWithNewType(b.getIntNTy(bits)));
    Value* magnitude = b.CreateLShr(b.CreateShl(raw, 1), 1);
    Value* ordered = b.CreateXor(magnitude, b.CreateAShr(raw, bits - 1));
    Value* is_nan = b.CreateICmpSGT(magnitude, Builder::constant_like(raw, infinity));
    const std::int64_t highest = INT64_MAX >> (64 - bits);
    return b.CreateSelect(
        is_nan, Builder::constant_like(raw, how == Combine::Max ? highest : ~highest), ordered);
  };
  Value* replace = how == Combine::Max ? b.CreateICmpSGT(rank(value), rank(current))
                                       : b.CreateICmpSLT(rank(value), rank(current));
  return b.CreateSelect(replace, value, current);
}

}  // namespace

Number compute(Builder& b, Op op, DType dtype, Number x, Number y) {
  if (y.real == nullptr) y = x;
  const int lanes = std::max(x.lanes(), y.lanes());
  x = spread(b, x, lanes);
  y = spread(b, y, lanes);
  if (row_of(op).yield == Yield::Truth) {
    if (is_half(dtype)) return compute(b, op, f32, cast(b, x, dtype, f32), cast(b, y, dtype, f32));
    Value* truth =
        b.both(compare(b, op, dtype, x.real, y.real),
               is_complex(dtype) ? compare(b, op, dtype, x.imaginary, y.imaginary) : nullptr);
    return {b.CreateZExt(truth, Builder::widened(b.getInt8Ty(), lanes))};
  }
  if (is_real(dtype) && (op == Op::Minimum || op == Op::Maximum))
    return combine(b, op == Op::Minimum ? Combine::Min : Combine::Max, dtype, x, y);
  if (is_complex(dtype)) return compute_complex(b, op, x, y);
  if (!is_real(dtype)) return {compute_integer(b, op, dtype, x.real, y.real)};
  if (!is_half(dtype)) return {compute_real(b, op, x.real, y.real)};
  if (op == Op::Negate) return {b.CreateXor(x.real, 0x8000)};
  const Number wide = compute(b, op, f32, cast(b, x, dtype, f32), cast(b, y, dtype, f32));
  const bool quiets = op == Op::Add || op == Op::Subtract || op == Op::Multiply || op == Op::Divide;
  if (quiets && dtype.kind == Kind::BFloat) return {result_as_bfloat(b, wide.real)};
  return cast(b, wide, f32, dtype);
}

Number combine(Builder& b, Combine how, DType dtype, Number current, Number value) {
  if (how == Combine::Add) return compute(b, Op::Add, dtype, current, value);
  if (how == Combine::Multiply) return compute(b, Op::Multiply, dtype, current, value);
  if (!row_of(how).compares) internal_error("not a reduction");
  value = spread(b, value, current.lanes());
  if (is_half(dtype)) return {extreme_half(b, how, dtype, current.real, value.real)};
  if (is_real(dtype)) return {extreme_real(b, how, current.real, value.real)};
  return compute(b, how == Combine::Max ? Op::Maximum : Op::Minimum, dtype, current, value);
}

}  // namespace indexjit::cpu
