// Questions about element types, and their names.
#pragma once

#include <string>

#include "indexjit/types.h"

namespace indexjit {

constexpr bool is_integer(DType t) { return t.kind == Kind::Int || t.kind == Kind::UInt; }
constexpr bool is_real(DType t) { return t.kind == Kind::Float || t.kind == Kind::BFloat; }
constexpr bool is_complex(DType t) { return t.kind == Kind::Complex; }
constexpr bool is_inexact(DType t) { return is_real(t) || is_complex(t); }
constexpr bool is_half(DType t) { return is_real(t) && t.size == 2; }

constexpr DType native(DType t) {
  t.swapped = false;
  return t;
}

/// The type of a complex number's parts; any other type is its own.
constexpr DType component(DType t) { return is_complex(t) ? DType(Kind::Float, t.size / 2) : t; }

/// The type in which reductions into `t` are carried out.
constexpr DType accumulator(DType t) { return is_half(t) ? f32 : native(t); }

inline std::string to_text(DType t) {
  const std::string bits =
      std::to_string(std::uint64_t{t.size} * 8) + (t.swapped ? " (swapped)" : "");
  switch (t.kind) {
    case Kind::Bool: return "bool";
    case Kind::UInt: return "uint" + bits;
    case Kind::Int: return "int" + bits;
    case Kind::Float: return "float" + bits;
    case Kind::BFloat: return "bfloat" + bits;
    case Kind::Complex: return "complex" + bits;
    case Kind::Opaque: break;
  }
  return "a non-numeric type of " + std::to_string(t.size) + " bytes";
}

}  // namespace indexjit
