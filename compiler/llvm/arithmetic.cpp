// Arithmetic and combiners. No operation carries a fast-math flag, so none is fused or reordered.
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
    case Op::ShiftRight: return is_signed ? b.CreateAShr(x, y) : b.CreateLShr(x, y);
    case Op::BitAnd: return b.CreateAnd(x, y);
    case Op::Minimum:
      return b.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin, x,
                                     y);
    case Op::Maximum:
      return b.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax, x,
                                     y);
    default: internal_error("not an integer operation");
  }
}

Value* compute_real(Builder& b, Op op, Value* x, Value* y) {
  switch (op) {
    case Op::Negate: return b.CreateFNeg(x);
    case Op::Conjugate: return x;
    case Op::Add: return b.CreateFAdd(x, y);
    case Op::Subtract: return b.CreateFSub(x, y);
    case Op::Multiply: return b.CreateFMul(x, y);
    case Op::Divide: return b.CreateFDiv(x, y);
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
  if (op == Op::Divide) return divide_complex(b, x, y);
  if (op != Op::Multiply) {
    return {compute_real(b, op, x.real, y.real), compute_real(b, op, x.imaginary, y.imaginary)};
  }
  return {b.CreateFSub(b.CreateFMul(x.real, y.real), b.CreateFMul(x.imaginary, y.imaginary)),
          b.CreateFAdd(b.CreateFMul(x.real, y.imaginary), b.CreateFMul(x.imaginary, y.real))};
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
  b.when(b.any(b.CreateFCmpUNO(current, value)), keep_nans, Odds::Unlikely);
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
  if (is_complex(dtype)) return compute_complex(b, op, x, y);
  if (!is_real(dtype)) return {compute_integer(b, op, dtype, x.real, y.real)};
  if (!is_half(dtype)) return {compute_real(b, op, x.real, y.real)};
  if (op == Op::Negate) return {b.CreateXor(x.real, 0x8000)};
  return cast(b, compute(b, op, f32, cast(b, x, dtype, f32), cast(b, y, dtype, f32)), f32, dtype);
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
