#include "compiler/frontend/promotion.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// bool < integer < real < complex
int category(DType t) { return is_complex(t) ? 3 : is_real(t) ? 2 : is_integer(t) ? 1 : 0; }

DType complex_of(DType real) { return real.size == 8 ? c128 : c64; }

DType promote_integers(DType a, DType b, bool torch) {
  if (a.kind == b.kind) return a.size > b.size ? a : b;
  if (a.kind == Kind::UInt) std::swap(a, b);
  if (a.size > b.size) return a;
  if (b.size < 8) return {Kind::Int, b.size * 2};
  if (torch) fail(ErrorKind::Type, "the torch dialect has no common type for ", a, " and ", b);
  return f64;
}

DType promote_equals(DType a, DType b, bool torch) {
  if (category(a) < category(b)) std::swap(a, b);
  if (a == b || b == boolean) return a;
  if (is_integer(a)) return promote_integers(a, b, torch);
  if (is_integer(b) && torch) return a;
  // NumPy widens to a real that holds every value of the integer, as far as one exists.
  const std::uint32_t needed = is_integer(b) ? std::min(b.size * 2, 8U) : component(b).size;
  if (is_half(a) && needed <= 2) return is_integer(b) ? a : f32;
  const DType real(Kind::Float, std::max(component(a).size, needed));
  return is_complex(a) ? complex_of(real) : real;
}

}  // namespace

DType promote(Promotable a, Promotable b, bool torch) {
  if (a.strength < b.strength) std::swap(a, b);
  if (a.strength == b.strength || (!torch && b.strength != Strength::Weak)) {
    return promote_equals(a.dtype, b.dtype, torch);
  }
  if (category(b.dtype) <= category(a.dtype)) return a.dtype;
  if (is_real(a.dtype)) return complex_of(a.dtype);
  if (b.strength != Strength::Weak) return b.dtype;
  if (is_integer(b.dtype)) return i64;
  if (!torch) return b.dtype;
  return is_complex(b.dtype) ? c64 : f32;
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
