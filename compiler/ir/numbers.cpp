#include "compiler/ir/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

static_assert(std::endian::native == std::endian::little);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t wrap_integer(uint64_t value, DType dtype) {
  const unsigned spare = 64 - dtype.size * 8;
  if (dtype.kind == Kind::Bool) return (value & 0xff) != 0 ? 1 : 0;
  if (dtype.kind == Kind::Int) return static_cast<int64_t>(value << spare) >> spare;
  return (value << spare) >> spare;
}

float half_to_float(uint64_t bits) {
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t magnitude = (bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00) {
    const uint32_t quiet = (bits & 0x3ff) != 0 ? 0x400000 : 0;
    return std::bit_cast<float>(sign | 0x7f800000 | quiet | magnitude);
  }
  // No float on the way is subnormal, so a thread that flushes those gets the same.
  const float scaled = (bits & 0x7c00) == 0 ? static_cast<float>(bits & 0x3ff) * 0x1p-24F
                                            : std::bit_cast<float>(magnitude + (112 << 23));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(scaled));
}

uint64_t double_to_half(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 48) & 0x8000;
  if (std::isnan(value)) return sign | 0x7e00 | ((bits >> 42) & 0x3ff);
  const double magnitude = std::fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
  const auto steps = static_cast<uint64_t>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | ((static_cast<uint64_t>(exponent + 14) << 10) + steps);
}

uint64_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

/// Rounds to odd, which makes a later rounding to fewer digits the only one that counts.
float narrow_to_odd(double value) {
  const auto near = static_cast<float>(value);
  if (near == value || std::isnan(value)) return near;
  const uint32_t overshot = std::fabs(near) > std::fabs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(near) - overshot) | 1);
}

uint64_t real_to_integer(double value, DType to) {
  const auto convert = [](double x, double limit) {
    return static_cast<uint64_t>(static_cast<int64_t>(x >= -limit && x < limit ? x : -limit));
  };
  if (to == u64 && value >= 0x1p63) return convert(value - 0x1p63, 0x1p63) ^ (uint64_t{1} << 63);
  return wrap_integer(convert(value, to.size == 8 || to == u32 ? 0x1p63 : 0x1p31), to);
}

Element integer_to_real(uint64_t value, DType from, DType to) {
  const bool is_signed = from.kind == Kind::Int;
  const auto as_signed = static_cast<int64_t>(value);
  if (to.kind == Kind::BFloat) {
    // An integer that a double can't hold is first rounded to odd.
    constexpr uint64_t kDropped = 0x7ff;
    const bool large = (is_signed && as_signed < 0 ? ~value : value) >> 53 != 0;
    const uint64_t odd = large ? (value | ((value & kDropped) + kDropped)) & ~kDropped : value;
    return from_double(
        is_signed ? static_cast<double>(static_cast<int64_t>(odd)) : static_cast<double>(odd), to);
  }
  if (to == f64) {
    return from_double(is_signed ? static_cast<double>(as_signed) : static_cast<double>(value), to);
  }
  return from_double(is_signed ? static_cast<float>(as_signed) : static_cast<float>(value), to);
}

uint64_t compute_integer(Op op, DType dtype, uint64_t a, uint64_t b) {
  const bool is_signed = dtype.kind == Kind::Int;
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  switch (op) {
    case Op::Negate: return -a;
    case Op::Conjugate: return a;
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::FloorDivide: return is_signed ? floor_quotient(x, y) : b == 0 ? 0 : a / b;
    case Op::Modulo: return is_signed ? floor_remainder(x, y) : b == 0 ? 0 : a % b;
    case Op::MultiplyHigh: return static_cast<unsigned __int128>(a) * b >> 64;
    case Op::ShiftLeft: return b < 64 ? a << b : 0;
    case Op::ShiftRight: return is_signed ? x >> std::min<uint64_t>(b, 63) : b < 64 ? a >> b : 0;
    case Op::BitAnd: return a & b;
    case Op::BitOr: return a | b;
    case Op::BitXor: return a ^ b;
    default: internal_error("not an integer operation");
  }
}

/// As generated code does it, so that a thread that flushes subnormals gets the same from both.
template <class T>
T remainder_by_halving(T a, T b) {
  T rest = std::fabs(a);
  const T divisor = std::fabs(b);
  if (!std::isfinite(a) || !(divisor > 0)) return std::numeric_limits<T>::quiet_NaN();
  T step = divisor;
  while (step + step <= rest && step + step > step) step += step;
  while (step >= divisor && rest >= divisor) {
    rest = rest >= step ? rest - step : rest;
    step *= T{0.5};
  }
  return std::copysign(rest, a);
}

template <class T>
T compute_real(Op op, T a, T b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Remainder: return remainder_by_halving(a, b);
    case Op::Floor: return std::floor(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    default: internal_error("not a real operation");
  }
}

/// Division is Smith's method, which avoids squaring the divisor.
template <class T>
std::array<T, 2> compute_complex(Op op, T a, T b, T c, T d) {
  if (op == Op::Multiply) return {a * c - b * d, a * d + b * c};
  if (op != Op::Divide) return {compute_real(op, a, c), compute_real(op, b, d)};
  if (c == 0 && d == 0) return {a / std::fabs(c), b / std::fabs(c)};
  const bool flat = std::fabs(c) >= std::fabs(d);
  const T ratio = flat ? d / c : c / d;
  const T scale = 1 / (flat ? c + d * ratio : d + c * ratio);
  if (flat) return {(a + b * ratio) * scale, (b - a * ratio) * scale};
  return {(a * ratio + b) * scale, (b * ratio - a) * scale};
}

template <class T>
Element compute_inexact(Op op, DType dtype, Element a, Element b) {
  const DType part = component(dtype);
  const auto read = [&](uint64_t bits) { return static_cast<T>(to_double(bits, part)); };
  if (!is_complex(dtype)) return from_double(compute_real(op, read(a.low), read(b.low)), part);
  const auto [real, imaginary] =
      compute_complex(op, read(a.low), read(a.high), read(b.low), read(b.high));
  return {from_double(real, part).low, from_double(imaginary, part).low};
}

bool ranks_below(DType dtype, uint64_t a, uint64_t b) {
  if (dtype.kind == Kind::Int) return static_cast<int64_t>(a) < static_cast<int64_t>(b);
  if (!is_real(dtype)) return a < b;
  const double x = to_double(a, dtype);
  const double y = to_double(b, dtype);
  return x < y || (x == y && std::signbit(x) && !std::signbit(y));
}

bool holds(Op op, DType dtype, Element a, Element b) {
  const auto compare = [&](auto x, auto y) {
    return op == Op::Less ? x < y : op == Op::LessEqual ? x <= y : x == y;
  };
  if (dtype.kind == Kind::Int)
    return compare(static_cast<int64_t>(a.low), static_cast<int64_t>(b.low));
  if (!is_inexact(dtype)) return compare(a.low, b.low);
  const auto parts = [&](uint64_t x, uint64_t y) {
    return compare(to_double(x, component(dtype)), to_double(y, component(dtype)));
  };
  return parts(a.low, b.low) && (!is_complex(dtype) || parts(a.high, b.high));
}

uint64_t swap_bytes(uint64_t word, unsigned size) {
  return __builtin_bswap64(word) >> (64 - size * 8);
}

/// A copy of 1, 2, 4 or 8 bytes that compiles to single moves.
void copy_word(void* to, const void* from, unsigned size) {
  switch (size) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8);
  }
}

}  // namespace

Element load_element(const char* address, DType dtype) {
  const unsigned size = component(dtype).size;
  const auto read = [&](const char* from) {
    uint64_t word = 0;
    copy_word(&word, from, size);
    return dtype.swapped ? swap_bytes(word, size) : word;
  };
  if (is_complex(dtype)) return {read(address), read(address + size)};
  return {is_real(dtype) ? read(address) : wrap_integer(read(address), dtype)};
}

void store_element(char* address, DType dtype, Element element) {
  const unsigned size = component(dtype).size;
  const auto write = [&](char* to, uint64_t word) {
    if (dtype.swapped) word = swap_bytes(word, size);
    copy_word(to, &word, size);
  };
  write(address, element.low);
  if (is_complex(dtype)) write(address + size, element.high);
}

Element from_bits(int64_t low, int64_t high, DType dtype) {
  const std::array words{low, high};
  return load_element(reinterpret_cast<const char*>(words.data()), dtype);
}

std::array<Int, 2> to_bits(Element element, DType dtype) {
  std::array<int64_t, 2> words{};
  store_element(reinterpret_cast<char*>(words.data()), dtype, element);
  return {words[0], words[1]};
}

Element from_double(double value, DType real) {
  if (real.size == 8) return {std::bit_cast<uint64_t>(value)};
  if (real.size == 4) return {std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (real.kind == Kind::BFloat) return {float_to_bfloat(narrow_to_odd(value))};
  return {double_to_half(value)};
}

double to_double(uint64_t bits, DType real) {
  if (real.size == 8) return std::bit_cast<double>(bits);
  if (real.size == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (real.kind == Kind::BFloat) return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return half_to_float(bits);
}

Element cast(Element element, DType from, DType to) {
  from = native(from);
  to = native(to);
  if (from == to) return element;
  const DType part = component(from);
  if (is_complex(to)) {
    const DType target = component(to);
    return {cast({element.low}, part, target).low,
            is_complex(from) ? cast({element.high}, part, target).low : 0};
  }
  if (!is_inexact(from)) {
    if (to == boolean) return {element.low != 0 ? 1U : 0U};
    return is_real(to) ? integer_to_real(element.low, from, to)
                       : Element{wrap_integer(element.low, to)};
  }
  if (part == to) return {element.low};
  const double real = to_double(element.low, part);
  if (to == boolean) return {real != 0 || to_double(element.high, part) != 0 ? 1U : 0U};
  return is_real(to) ? from_double(real, to) : Element{real_to_integer(real, to)};
}

Element bitcast(Element element, DType to) {
  return from_bits(static_cast<int64_t>(element.low), 0, native(to));
}

Element compute(Op op, DType dtype, Element a, Element b) {
  if (row_of(op).yield == Yield::Truth) return {holds(op, dtype, a, b) ? 1U : 0U};
  if (op == Op::Minimum || op == Op::Maximum)
    return combine(op == Op::Minimum ? Combine::Min : Combine::Max, dtype, a, b);
  if (op == Op::Imaginary) return {a.high};
  if (!is_inexact(dtype)) return {wrap_integer(compute_integer(op, dtype, a.low, b.low), dtype)};
  const uint64_t sign = uint64_t{1} << (component(dtype).size * 8 - 1);
  const uint64_t imaginary = is_complex(dtype) ? a.high ^ sign : 0;
  if (op == Op::Negate) return {a.low ^ sign, imaginary};
  if (op == Op::Conjugate) return {a.low, imaginary};
  return component(dtype).size == 8 ? compute_inexact<double>(op, dtype, a, b)
                                    : compute_inexact<float>(op, dtype, a, b);
}

Element combine(Combine how, DType dtype, Element current, Element value) {
  if (how == Combine::Set) return value;
  if (how == Combine::Add) return compute(Op::Add, dtype, current, value);
  if (how == Combine::Multiply) return compute(Op::Multiply, dtype, current, value);
  if (!row_of(how).compares) internal_error("not a combiner that writes");
  const auto is_nan = [&](Element x) {
    return is_real(dtype) && std::isnan(to_double(x.low, dtype));
  };
  if (is_nan(current) && is_nan(value) && !is_half(dtype))
    return {std::max(current.low, value.low)};
  if (is_nan(current)) return current;
  if (is_nan(value)) return value;
  const bool replace = how == Combine::Min ? ranks_below(dtype, value.low, current.low)
                                           : ranks_below(dtype, current.low, value.low);
  return replace ? value : current;
}

Element identity(Combine how, DType dtype) {
  const Identity kind = row_of(how).identity;
  if (kind == Identity::None) internal_error("only a reduction has an identity");
  if (kind == Identity::One) return cast({1}, i64, dtype);
  if (kind == Identity::NegativeZero) return compute(Op::Negate, dtype, {}, {});
  const bool highest = kind == Identity::Highest;
  if (is_real(dtype)) return from_double(highest ? kInfinity : -kInfinity, dtype);
  const uint64_t lowest = dtype.kind == Kind::Int ? uint64_t{1} << (dtype.size * 8 - 1) : 0;
  return {wrap_integer(highest ? ~lowest : lowest, dtype)};
}

std::optional<int64_t> resolve_index(__int128 index, int64_t bound, Mode mode, bool wrap_negative) {
  if (wrap_negative && index < 0) index += bound;
  if (index >= 0 && index < bound) return static_cast<int64_t>(index);
  if (mode == Mode::Raise || mode == Mode::Fill || bound == 0) return std::nullopt;
  if (mode == Mode::Clip) return index < 0 ? 0 : bound - 1;
  return static_cast<int64_t>(floor_remainder<__int128>(index, bound));
}

}  // namespace indexjit
