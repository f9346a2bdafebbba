// Python scalars, which have no type of their own until they meet an array.
#pragma once

#include <complex>
#include <string>

#include "compiler/frontend/fold.h"
#include "compiler/ir/numbers.h"

namespace indexjit {

struct Literal {
  Kind kind = Kind::Int;  ///< `Bool`, `Int`, `Float` or `Complex`.
  __int128 integer = 0;
  std::complex<double> inexact{};
  std::int64_t origin = 0;  ///< If not 0, the same for copies of one token.

  static Literal from(const OperandType& weak);

  [[nodiscard]] bool is_whole() const { return kind == Kind::Bool || kind == Kind::Int; }
  [[nodiscard]] bool is_huge() const { return integer >= kHugeInteger || integer <= -kHugeInteger; }
  /// The type that NumPy gives it when it stands alone.
  [[nodiscard]] DType default_dtype() const;
  /// The nearest value whose negative also fits an int64.
  [[nodiscard]] std::int64_t saturated() const;
};

/// Raises `OverflowError` for an int that only stands for a larger one.
void require_exact(const Literal& literal);

/// As NumPy's assignment converts it; `OverflowError` if it doesn't fit.
Element convert(const Literal& literal, DType dtype);

/// Python's operators. A zero divisor of whole numbers is an error only under `Mode::Raise`.
Literal compute(Op op, const Literal& a, const Literal& b, Mode mode);

/// `base ** exponent`
Literal power(const Literal& base, std::int64_t exponent);

std::string integer_text(__int128 value);

}  // namespace indexjit
