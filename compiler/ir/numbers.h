// What each operation means on single elements: the reference that generated code must match.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// An element of any numeric type. Integers are extended to 64 bits by their sign and bools are
/// 0 or 1; a real is its bit pattern in `low`; a complex number has its imaginary part in `high`.
struct Element {
  std::uint64_t low = 0, high = 0;
};

Element load_element(const char* address, DType dtype);
void store_element(char* address, DType dtype, Element element);

/// An element from and to the two words of a `Constant` node, which are its bytes in memory.
Element from_bits(std::int64_t low, std::int64_t high, DType dtype);
std::array<Int, 2> to_bits(Element element, DType dtype);

Element from_double(double value, DType real);
double to_double(std::uint64_t bits, DType real);

/// As NumPy's `astype` on x86-64, also for reals that an integer type can't hold.
Element cast(Element element, DType from, DType to);

/// The element of another type that has the same bytes.
Element bitcast(Element element, DType to);

/// An elementwise operation on inputs of type `dtype`; one of a single input ignores `b`.
Element compute(Op op, DType dtype, Element a, Element b);

/// What a destination element holds after `value` is combined into it.
Element combine(Combine how, DType dtype, Element current, Element value);

/// The value that changes nothing when it is combined.
Element identity(Combine how, DType dtype);

/// The position that `index` names on an axis, or nothing if it fails in raise or fill mode.
std::optional<std::int64_t> resolve_index(__int128 index, std::int64_t bound, Mode mode,
                                          bool wrap_negative);

/// Python's `//` and `%`, wrapping on overflow and giving 0 for a zero divisor.
template <class T>
constexpr T floor_quotient(T a, T b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<T>(-static_cast<unsigned __int128>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <class T>
constexpr T floor_remainder(T a, T b) {
  if (b == 0 || b == -1) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

}  // namespace indexjit
