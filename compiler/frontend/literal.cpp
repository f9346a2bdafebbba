#include "compiler/frontend/literal.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <limits>

#include "compiler/frontend/promotion.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

std::complex<double> as_complex(const Literal& literal) {
  require_exact(literal);
  return literal.is_whole() ? static_cast<double>(literal.integer) : literal.inexact;
}

__int128 truncate(double real, DType dtype) {
  if (std::isnan(real)) fail(ErrorKind::Value, "cannot convert float NaN to ", dtype);
  if (std::fabs(real) > 0x1p64) fail(ErrorKind::Overflow, "Python float out of bounds for ", dtype);
  return static_cast<__int128>(real);
}

Literal compute_whole(Op op, __int128 a, __int128 b, Mode mode) {
  Literal result;
  bool overflow = false;
  if (op == Op::Negate) {
    result.integer = -a;
  } else if (op == Op::Add || op == Op::Subtract) {
    result.integer = op == Op::Add ? a + b : a - b;
  } else if (op == Op::Multiply) {
    overflow = __builtin_mul_overflow(a, b, &result.integer);
  } else if (op == Op::Invert) {
    result.integer = ~a;
  } else if (row_of(op).typing == Typing::Bits) {
    result.integer = op == Op::BitAnd ? a & b : op == Op::BitOr ? a | b : a ^ b;
  } else if (row_of(op).typing == Typing::Shifted) {
    if (b < 0) fail(ErrorKind::Value, "negative shift count");
    const int count = static_cast<int>(std::min<__int128>(b, 126));
    result.integer = a >> count;
    if (op == Op::ShiftLeft)
      overflow = __builtin_mul_overflow(a, __int128{1} << count, &result.integer);
  } else if (!row_of(op).divides) {
    internal_error("not an operation on Python's integers");
  } else if (b == 0 && mode == Mode::Raise) {
    fail(ErrorKind::ZeroDivision, "integer division or modulo by zero");
  } else {
    result.integer = op == Op::FloorDivide ? floor_quotient(a, b) : floor_remainder(a, b);
  }
  if (overflow) result.integer = kHugeInteger;
  require_exact(result);
  return result;
}

bool holds(Op op, std::partial_ordering order) {
  switch (op) {
    case Op::Less: return order < 0;
    case Op::LessEqual: return order <= 0;
    case Op::Greater: return order > 0;
    case Op::GreaterEqual: return order >= 0;
    case Op::Equal: return order == 0;
    case Op::NotEqual: return order != 0;
    default: internal_error("not a comparison");
  }
}

double divide_real(Op op, double a, double b) {
  if (b == 0) fail(ErrorKind::ZeroDivision, "division by zero");
  double rest = std::fmod(a, b);
  const bool adjusts = rest != 0 && (rest < 0) != (b < 0);
  const double quotient = std::round((a - rest) / b) - (adjusts ? 1 : 0);
  rest = rest == 0 ? std::copysign(0.0, b) : adjusts ? rest + b : rest;
  return op == Op::Modulo ? rest : quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

}  // namespace

void require_exact(const Literal& literal) {
  if (literal.is_huge()) fail(ErrorKind::Overflow, "Python integer too large: the limit is 2**126");
}

Literal Literal::from(const OperandType& weak) {
  const auto low = static_cast<std::uint64_t>(weak.bits[0].value());
  const std::int64_t high = weak.bits[1].value();
  if (is_inexact(weak.dtype)) {
    return {weak.dtype.kind, 0, {to_double(low, f64), to_double(high, f64)}};
  }
  return {weak.dtype.kind, static_cast<__int128>(static_cast<unsigned __int128>(high) << 64 | low)};
}

DType Literal::default_dtype() const {
  if (kind == Kind::Bool) return boolean;
  if (kind == Kind::Int) return integer > std::numeric_limits<std::int64_t>::max() ? u64 : i64;
  return kind == Kind::Float ? f64 : c128;
}

std::int64_t Literal::saturated() const {
  constexpr std::int64_t kLimit = std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::clamp<__int128>(integer, -kLimit, kLimit));
}

Element convert(const Literal& literal, DType dtype) {
  if (dtype.kind == Kind::Opaque) {
    if (literal.is_whole() && literal.integer == 0) return {};
    fail(ErrorKind::Type, "cannot convert a number to ", dtype);
  }
  if (literal.kind == Kind::Complex && !is_complex(dtype) && dtype != boolean) {
    fail(ErrorKind::Type, "cannot convert a complex number to ", dtype);
  }
  if (!is_integer(dtype)) {
    const std::complex<double> value = as_complex(literal);
    const Element wide{from_double(value.real(), f64).low, from_double(value.imag(), f64).low};
    return cast(wide, c128, dtype);
  }
  const __int128 whole =
      literal.is_whole() ? literal.integer : truncate(literal.inexact.real(), dtype);
  if (!fits(whole, dtype)) {
    fail(ErrorKind::Overflow, "Python integer ", integer_text(whole), " out of bounds for ", dtype);
  }
  return {static_cast<std::uint64_t>(whole)};
}

Literal compute(Op op, const Literal& a, const Literal& b, Mode mode) {
  if (op == Op::Negate && a.is_whole()) return {Kind::Int, -a.integer};
  const std::complex<double> x = as_complex(a);
  const std::complex<double> y = as_complex(b);
  const OpRow& row = row_of(op);
  const bool whole = a.is_whole() && b.is_whole();
  const bool complex = a.kind == Kind::Complex || b.kind == Kind::Complex;
  if (complex && (row.typing == Typing::Ordered || row.typing == Typing::Floored))
    fail(ErrorKind::Type, row.symbol, " is not defined on complex numbers");
  if (row.yield == Yield::Truth) {
    const std::partial_ordering order = whole ? std::partial_ordering(a.integer <=> b.integer)
                                        : x.imag() != y.imag() ? std::partial_ordering::unordered
                                                               : x.real() <=> y.real();
    return {Kind::Bool, holds(op, order) ? 1 : 0};
  }
  if (whole && op != Op::Divide) {
    Literal number = compute_whole(op, a.integer, b.integer, mode);
    if (row.typing == Typing::Bits && row.inputs == 2 && a.kind == Kind::Bool &&
        b.kind == Kind::Bool)
      number.kind = Kind::Bool;
    return number;
  }
  const auto result = [&](std::complex<double> both, double real) {
    return complex ? Literal{Kind::Complex, 0, both} : Literal{Kind::Float, 0, real};
  };
  switch (op) {
    case Op::Negate: return result(-x, -x.real());
    case Op::Add: return result(x + y, x.real() + y.real());
    case Op::Subtract: return result(x - y, x.real() - y.real());
    case Op::Multiply: return result(x * y, x.real() * y.real());
    case Op::Divide:
      if (y == 0.0) fail(ErrorKind::ZeroDivision, "division by zero");
      return result(x / y, x.real() / y.real());
    case Op::FloorDivide:
    case Op::Modulo: return {Kind::Float, 0, divide_real(op, x.real(), y.real())};
    default: fail(ErrorKind::Type, row.symbol, " needs integers or bools, but got a float");
  }
}

Literal power(const Literal& base, std::int64_t exponent) {
  if (base.kind == Kind::Complex)
    return {Kind::Complex, 0, std::pow(base.inexact, static_cast<double>(exponent))};
  const double real = as_complex(base).real();
  if (real == 0 && exponent < 0) fail(ErrorKind::ZeroDivision, "zero to a negative power");
  if (!base.is_whole() || exponent < 0)
    return {Kind::Float, 0, std::pow(real, static_cast<double>(exponent))};
  // Any larger exponent overflows, or matters only by being odd.
  Literal result{Kind::Int, 1};
  for (std::int64_t left = std::min(exponent, 128 + exponent % 2); left > 0; --left)
    result = compute_whole(Op::Multiply, result.integer, base.integer, Mode::Raise);
  return result;
}

std::string integer_text(__int128 value) {
  if (value >= kHugeInteger) return "2**126 or more";
  if (value <= -kHugeInteger) return "-2**126 or less";
  std::string digits;
  for (__int128 rest = value < 0 ? -value : value; rest > 0 || digits.empty(); rest /= 10) {
    digits.insert(digits.begin(), static_cast<char>('0' + rest % 10));
  }
  return value < 0 ? "-" + digits : digits;
}

}  // namespace indexjit
