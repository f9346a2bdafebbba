#include "compiler/frontend/promotion.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// bool < integer < real < complex
int category(DType t) { return is_complex(t) ? 3 : is_real(t) ? 2 : is_integer(t) ? 1 : 0; }

DType complex_of(DType real) { return real.size == 8 ? c128 : c64; }

DType promote_integers(DType a, DType b, Promotion rules) {
  if (a.kind == b.kind) return a.size > b.size ? a : b;
  if (a.kind == Kind::UInt) std::swap(a, b);
  if (a.size > b.size) return a;
  if (b.size == 4 && rules == Promotion::Jax32) return i32;
  if (b.size < 8) return {Kind::Int, b.size * 2};
  if (rules == Promotion::Torch)
    fail(ErrorKind::Type, "the torch dialect has no common type for ", a, " and ", b);
  return f64;
}

DType promote_equals(DType a, DType b, Promotion rules) {
  if (category(a) < category(b)) std::swap(a, b);
  if (a == b || b == boolean) return a;
  if (is_integer(a)) return promote_integers(a, b, rules);
  if (is_integer(b) && rules != Promotion::NumPy) return a;
  // NumPy widens to a real that holds every value of the integer, as far as one exists.
  const std::uint32_t needed = is_integer(b) ? std::min(b.size * 2, 8U) : component(b).size;
  if (is_half(a) && needed <= 2) return is_integer(b) ? a : f32;
  const DType real(Kind::Float, std::max(component(a).size, needed));
  return is_complex(a) ? complex_of(real) : real;
}

DType common_type(Promotable a, Promotable b, Promotion rules) {
  if (a.strength < b.strength) std::swap(a, b);
  if (a.strength == b.strength || (rules != Promotion::Torch && b.strength != Strength::Weak)) {
    return promote_equals(a.dtype, b.dtype, rules);
  }
  if (category(b.dtype) <= category(a.dtype)) return a.dtype;
  if (is_real(a.dtype)) return complex_of(a.dtype);
  return b.strength != Strength::Weak ? b.dtype : default_type(b.dtype, rules);
}

}  // namespace

DType promote(Promotable a, Promotable b, Promotion rules) {
  const DType dtype = common_type(a, b, rules);
  // JAX rounds another library's doubles. It would wrap its int64s too, which we never do.
  const bool rounds = rules == Promotion::Jax32 && (dtype == f64 || dtype == c128);
  return rounds ? default_type(dtype, rules) : dtype;
}

DType default_type(DType dtype, Promotion rules) {
  if (is_integer(dtype)) return rules == Promotion::Jax32 ? i32 : i64;
  if (!is_inexact(dtype) || rules == Promotion::NumPy || rules == Promotion::Jax64) return dtype;
  return is_complex(dtype) ? c64 : f32;
}

DType quotient_type(DType dtype, Promotion rules) {
  if (is_inexact(dtype)) return dtype;
  return rules == Promotion::NumPy || (rules == Promotion::Jax64 && dtype.size == 8) ? f64 : f32;
}

DType real_type(DType dtype, Promotion rules) {
  return is_inexact(dtype) || rules != Promotion::NumPy
             ? quotient_type(dtype, rules)
             : DType(Kind::Float, std::min(2 * dtype.size, 8U));
}

DType sum_type(DType dtype, Promotion rules) {
  if (is_inexact(dtype)) return dtype;
  return {dtype.kind == Kind::UInt && rules != Promotion::Torch ? Kind::UInt : Kind::Int,
          std::max(dtype.size, default_type(i64, rules).size)};
}

bool fits(__int128 number, DType integer) {
  const __int128 count = static_cast<__int128>(1) << (integer.size * 8);
  const __int128 lowest = integer.kind == Kind::Int ? -count / 2 : 0;
  return number >= lowest && number < lowest + count;
}

bool casts_within_kind(Promotable from, DType to) {
  const bool loses_sign = from.dtype.kind == Kind::Int && to.kind == Kind::UInt;
  return category(from.dtype) <= category(to) && (!loses_sign || from.strength == Strength::Weak);
}

}  // namespace indexjit
