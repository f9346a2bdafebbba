// Questions about element types, and their names.
#pragma once

#include <array>
#include <string>

#include "indexjit/types.h"

namespace indexjit {

constexpr bool is_integer(DType t) { return t.kind == Kind::Int || t.kind == Kind::UInt; }
constexpr bool is_real(DType t) { return t.kind == Kind::Float || t.kind == Kind::BFloat; }
constexpr bool is_complex(DType t) { return t.kind == Kind::Complex; }
constexpr bool is_inexact(DType t) { return is_real(t) || is_complex(t); }
constexpr bool is_half(DType t) { return is_real(t) && t.size == 2; }

/// A non-numeric type whose tag has this bit keeps a DLPack code in the tag's low byte, and above
/// that a count of lanes. No lanes stand for one of NumPy's dates or durations.
inline constexpr std::uint16_t kForeignTag = 0x8000;

constexpr DType tagged(std::uint32_t size, int lanes, int code) {
  DType dtype(Kind::Opaque, size);
  dtype.tag = static_cast<std::uint16_t>(kForeignTag | lanes << 8 | code);
  return dtype;
}

inline constexpr DType kFloat8E4M3 = tagged(1, 1, 10), kFloat8E5M2 = tagged(1, 1, 12);
/// The two that casts know. No arithmetic is done on them.
constexpr bool is_float8(DType t) { return t == kFloat8E4M3 || t == kFloat8E5M2; }

/// NumPy's units, in its order, and the flag that tells a duration from a date.
inline constexpr std::array kTimeUnits{"Y",  "M",  "W",  "D",  "h",  "m",  "s",
                                       "ms", "us", "ns", "ps", "fs", "as", "generic"};
inline constexpr int kDuration = 16;
constexpr DType time_type(int unit, bool duration) {
  return tagged(8, 0, unit | (duration ? kDuration : 0));
}
constexpr int time_unit(DType t) { return t.tag % kDuration; }
constexpr bool is_duration(DType t) { return (t.tag & kDuration) != 0; }
constexpr bool is_time(DType t) {
  return time_unit(t) < std::ssize(kTimeUnits) && t == time_type(time_unit(t), is_duration(t));
}
constexpr bool has_dlpack_code(DType t) { return (t.tag & kForeignTag) != 0 && !is_time(t); }

constexpr DType native(DType t) {
  t.swapped = false;
  return t;
}

/// The type of a complex number's parts; any other type is its own.
constexpr DType component(DType t) { return is_complex(t) ? DType(Kind::Float, t.size / 2) : t; }

/// The type in which reductions into `t` are carried out.
constexpr DType accumulator(DType t) { return is_half(t) ? f32 : native(t); }

std::string to_text(DType t);

/// Gives messages the host's name for one of its non-numeric types, such as NumPy's "<U2".
void name_opaque_type(DType t, std::string name);

}  // namespace indexjit
