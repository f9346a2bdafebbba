#include "compiler/ir/expansions.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>
#include <vector>

#include "compiler/ir/wire.h"

namespace indexjit {
namespace {

/// The layout of float32 or float64.
struct Format {
  explicit Format(DType real)
      : wide(real == f64),
        mantissa(wide ? 52 : 23),
        bias(wide ? 1023 : 127),
        word(Kind::Int, real.size) {}

  bool wide;
  int mantissa;
  std::int64_t bias;
  DType word;

  /// The logarithm of 2 in two parts. The first times any exponent is exact.
  [[nodiscard]] double ln2_high() const { return wide ? 0x1.62e42feep-1 : 0x1.62e4p-1; }
  [[nodiscard]] double ln2_low() const { return wide ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cp-20; }
};

Wire input(NodeList& nodes, int self) { return {&nodes, nodes[self].a}; }

Wire is_nan(Wire x) { return !x.is(x); }

std::int64_t sign_bit(DType dtype) { return INT64_MIN >> (64 - 8 * dtype.size); }

Wire magnitude(Wire x) {
  const DType word(Kind::Int, x.dtype().size);
  return (x.bits_as(word) & ~sign_bit(word)).bits_as(x.dtype());
}

Wire zero_with_sign_of(Wire x) {
  const DType word(Kind::Int, x.dtype().size);
  return (x.bits_as(word) & sign_bit(word)).bits_as(x.dtype());
}

/// c[0] + c[1] x + c[2] x^2 + ..., by Estrin's scheme: neighbouring terms are joined in pairs,
/// round after round, so that few operations wait for each other.
Wire polynomial(Wire x, std::span<const double> coefficients) {
  std::vector<Wire> terms;
  for (const double coefficient : coefficients) terms.push_back(x.like(coefficient));
  for (Wire power = x;; power = power * power) {
    std::vector<Wire> pairs;
    for (std::size_t k = 0; k < terms.size(); k += 2)
      pairs.push_back(k + 1 < terms.size() ? terms[k + 1] * power + terms[k] : terms[k]);
    if (pairs.size() == 1) return pairs[0];
    terms = std::move(pairs);
  }
}

// (e^r - 1 - r) / r^2, interpolated at Chebyshev's points for |r| up to (log 2) / 2. Each adds
// about a tenth of an ulp to the error of e^r.
constexpr std::array kExpTail{0x1p-1, 0x1.5554dcp-3, 0x1.55551ap-5, 0x1.120b6ep-7, 0x1.6d110ap-10};
constexpr std::array kWideExpTail{
    0x1.0000000000001p-1,  0x1.5555555555556p-3,  0x1.5555555553d63p-5,  0x1.11111111109b3p-7,
    0x1.6c16c1788bd90p-10, 0x1.a01a01a7c41d5p-13, 0x1.a019b90d2ae7ap-16, 0x1.71de0dae63bb3p-19,
    0x1.289185613a3d6p-22, 0x1.af38a9b0ec855p-26};
/// (2 atanh s - 2s) / s^3, in powers of s^2. A float32 needs the first four.
constexpr std::array kLogTail{2. / 3,  2. / 5,  2. / 7,  2. / 9,  2. / 11,
                              2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21};

Wire from_float8(Wire x) {
  const Wire code = x.bits_as(u8).as(u16);
  if (x.dtype() == kFloat8E5M2) return (code << 8).bits_as(f16).as(f32);  // A float16, cut short.
  // As a float16 its exponent would be too low by 8.
  const Wire size = code & 0x7f;
  const Wire sign = (code & 0x80) << 8;
  return ((size << 7).unless(size.is(0x7f), 0x7e00) | sign).bits_as(f16).as(f32) * 256.0;
}

/// Rounds to even. What is too large becomes infinity, or NaN in the format that has none.
Wire to_float8(Wire x, DType to) {
  const Format from(x.dtype());
  const bool e4m3 = to == kFloat8E4M3;
  const int mantissa = e4m3 ? 3 : 2;
  const int bias = e4m3 ? 7 : 15;
  const int dropped = from.mantissa - mantissa;
  const Wire size = magnitude(x);
  const Wire bits = size.bits_as(from.word);
  const Wire odd = (bits >> dropped) & 1;
  const Wire rounded = (bits + ((std::int64_t{1} << (dropped - 1)) - 1) + odd) >> dropped;
  const Wire normal =
      (rounded - ((from.bias - bias) << mantissa)).apply(Op::Minimum, e4m3 ? 0x7f : 0x7c);
  // Adding this leaves a subnormal's steps, rounded, in the lowest bits.
  const Wire shift = x.like(std::ldexp(1.0, 1 - bias + dropped));
  const Wire subnormal = (size + shift).bits_as(from.word) - shift.bits_as(from.word);
  const Wire code = normal.unless(size < std::ldexp(1.0, 1 - bias), subnormal)
                        .unless(is_nan(x), e4m3 ? 0x7f : 0x7e);
  return code.unless(x.bits_as(from.word) < 0, code | 0x80).as(u8).bits_as(to);
}

Wire complex_magnitude(Wire z) {
  const Wire x = magnitude(z.as(component(z.dtype())).as(f64));
  const Wire y = magnitude(z.apply(Op::Imaginary).as(f64));
  const Wire large = x.unless(x < y, y);
  const Wire ratio = y.unless(x < y, x) / large;
  const Wire size = (large * (ratio * ratio + 1.0).apply(Op::Sqrt)).unless(y.is(0.0), x);
  const Wire infinite = x.is(HUGE_VAL);
  return size.unless(infinite | y.is(HUGE_VAL), HUGE_VAL).as(component(z.dtype()));
}

/// x // divisor as a product with the reciprocal, after Granlund and Montgomery. The divisor is
/// above 2 and no power of two, and x is no uint64. A negative x is divided as ~x, which is not
/// negative.
Wire quotient_by(Wire x, std::uint64_t divisor) {
  const auto argument = [&](std::uint64_t value, DType dtype) {
    return x.with(x.nodes->constant({value}, dtype));
  };
  const bool narrow = x.dtype().size < 4 || x.dtype() == i32;
  const int magnitude_bits = narrow ? 31 : 63;
  const int shift = magnitude_bits + static_cast<int>(std::bit_width(divisor));
  const auto reciprocal =
      static_cast<std::uint64_t>((static_cast<unsigned __int128>(1) << shift) / divisor + 1);
  const Wire whole = x.as(narrow ? i32 : i64);
  const Wire sign = whole >> magnitude_bits;
  const Wire size = whole ^ sign;
  // A product of two uint32s needs no high word, and vectors have it.
  const Wire factor = narrow ? size.as(u32).as(u64) : size.as(u64);
  const Wire given = argument(reciprocal, u64);
  const Wire other = narrow ? given & UINT32_MAX : given;  // Which shows LLVM that it is one.
  const Wire high =
      narrow ? ((factor * other) >> 32).as(i32) : factor.apply(Op::MultiplyHigh, other).as(i64);
  const int rest = shift - magnitude_bits - 1;
  return (high.apply(Op::ShiftRight, argument(rest, high.dtype())) ^ sign).as(x.dtype());
}

}  // namespace

int expand_detach(NodeList& nodes, int self) { return nodes[self].a; }

int expand_cast(NodeList& nodes, int self) {
  const DType to = nodes.type_of(self);
  Wire x = input(nodes, self);
  if (!is_float8(x.dtype()) && !is_float8(to)) return self;
  if (is_float8(x.dtype())) x = from_float8(x);
  // A float32 holds every integer that a float8 doesn't overflow on.
  return (is_float8(to) ? to_float8(x.as(component(x.dtype()) == f64 ? f64 : f32), to) : x.as(to))
      .id;
}

int expand_invert(NodeList& nodes, int self) { return (input(nodes, self) ^ -1).id; }

int expand_absolute(NodeList& nodes, int self) {
  const Wire x = input(nodes, self);
  if (is_inexact(x.dtype()))
    return (is_complex(x.dtype()) ? complex_magnitude(x) : magnitude(x)).id;
  return x.dtype().kind == Kind::Int ? x.apply(Op::Maximum, -x).id : x.id;
}

int expand_is_nan(NodeList& nodes, int self) { return is_nan(input(nodes, self)).id; }

int expand_ceil(NodeList& nodes, int self) { return (-(-input(nodes, self)).apply(Op::Floor)).id; }

int expand_comparison(NodeList& nodes, int self) {
  const Op op = nodes[self].op;
  const Wire x = input(nodes, self);
  const Wire y = x.with(nodes[self].b);
  return (op == Op::Greater ? x > y : op == Op::GreaterEqual ? x >= y : !x.is(y)).id;
}

/// `//` and `%` by a positive constant multiply, or for a power of two shift and mask.
int expand_division(NodeList& nodes, int self) {
  const Node division = nodes[self];
  const Node divisor = nodes[division.b];
  if (divisor.op != Op::Constant || !divisor.bits[0].known()) return self;
  const std::uint64_t value = from_bits(divisor.bits[0].value(), 0, division.dtype).low;
  if (static_cast<std::int64_t>(value) <= 0) return self;
  const bool quotient = division.op == Op::FloorDivide;
  if (std::has_single_bit(value)) {
    return nodes.apply(
        quotient ? Op::ShiftRight : Op::BitAnd, division.a,
        nodes.constant({quotient ? std::countr_zero(value) : value - 1}, division.dtype));
  }
  if (division.dtype == u64) return self;
  const Wire x = input(nodes, self);
  const Wire whole = quotient_by(x, value);
  return (quotient ? whole : x - whole * x.with(division.b)).id;
}

/// Python's `//` and `%` on floats. The quotient is derived from the exact remainder.
int expand_real_division(NodeList& nodes, int self) {
  const DType dtype = nodes.type_of(self);
  const Wire x = input(nodes, self).as(accumulator(dtype));
  const Wire y = x.with(nodes[self].b).as(accumulator(dtype));
  const Wire rest = x.apply(Op::Remainder, y);
  const Wire exact = rest.is(0.0);
  const Wire negative = rest < 0.0;
  const Wire differs = negative ^ (y < 0.0);
  const Wire adjusts = differs & !exact;
  if (nodes[self].op == Op::RealModulo) {
    const Wire adjusted = rest.unless(adjusts, rest + y);
    return adjusted.unless(exact, zero_with_sign_of(y)).as(dtype).id;
  }
  const Wire truncated = (x - rest) / y;
  const Wire near = truncated.unless(adjusts, truncated - 1.0);
  const Wire below = near.apply(Op::Floor);
  const Wire ratio = x / y;
  const Wire above = below + 1.0;
  const Wire zero = zero_with_sign_of(ratio);
  return below.unless(near - below > 0.5, above)
      .unless(near.is(0.0), zero)
      .unless(y.is(0.0), ratio)
      .as(dtype)
      .id;
}

/// 2^n times the series of e^r, where r = x - n log 2 is small.
int expand_exp(NodeList& nodes, int self) {
  const DType dtype = nodes.type_of(self);
  const Wire x = input(nodes, self).as(accumulator(dtype));
  const Format format(x.dtype());
  // Beyond these the result is 0 or infinity all the same.
  const double lowest = format.wide ? -746 : -104;
  const double highest = format.wide ? 710 : 89;
  const Wire raised = x.unless(x < lowest, lowest);
  const Wire near = raised.unless(raised > highest, highest);
  // Adding this leaves the nearest whole number in the lowest bits.
  const Wire shift = x.like(std::ldexp(1.5, format.mantissa));
  const Wire shifted = near * std::numbers::log2e + shift;
  const Wire n = shifted - shift;
  const Wire rough = near - n * format.ln2_high();
  const Wire r = rough - n * format.ln2_low();
  const Wire tail = format.wide ? polynomial(r, kWideExpTail) : polynomial(r, kExpTail);
  const Wire series = r * r * tail + r + 1.0;
  // Half of n goes into the series' exponent, and the rest into a factor, so both stay normal
  // numbers. Shifting into the exponent's place drops all of `shifted` but n.
  const DType word(Kind::UInt, x.dtype().size);
  const Wire whole = shifted.bits_as(word);
  const Wire half = (whole >> 1) << format.mantissa;
  const Wire rest = (whole << format.mantissa) - half;
  const Wire partly = (series.bits_as(word) + half).bits_as(x.dtype());
  const Wire scaled = partly * (rest + (format.bias << format.mantissa)).bits_as(x.dtype());
  return scaled.unless(is_nan(x), x).as(dtype).id;
}

/// With x = 2^k (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh s, whose series is quick.
int expand_log(NodeList& nodes, int self) {
  const DType dtype = nodes.type_of(self);
  const Wire x = input(nodes, self).as(accumulator(dtype));
  const Format format(x.dtype());
  const Wire subnormal = x < std::ldexp(1.0, 1 - static_cast<int>(format.bias));
  const Wire bits = x.unless(subnormal, x * std::ldexp(1.0, format.mantissa)).bits_as(format.word);
  const Wire exponent =
      (bits - x.like(std::numbers::sqrt2 / 2).bits_as(format.word)) >> format.mantissa;
  const Wire f = (bits - (exponent << format.mantissa)).bits_as(x.dtype()) - 1.0;
  const Wire k = exponent.unless(subnormal, exponent - format.mantissa).as(i32).as(x.dtype());
  const Wire s = f / (f + 2.0);
  const Wire square = s * s;
  const Wire tail =
      polynomial(square, std::span(kLogTail).first(format.wide ? kLogTail.size() : 4)) * square;
  // Since 2s = f - s f, the rounding of s only touches terms that are small beside f.
  const Wire half_square = f * f * 0.5;
  const Wire small = s * (half_square + tail);
  const Wire fraction = small + k * format.ln2_low() - half_square + f;
  const Wire sum = fraction + k * format.ln2_high();
  const Wire ends = sum.unless(x.is(0.0), -HUGE_VAL);
  const Wire defined = ends.unless(x < 0.0, std::numeric_limits<double>::quiet_NaN());
  return defined.unless(!(x < HUGE_VAL), x).as(dtype).id;
}

}  // namespace indexjit
