// The result types of arithmetic in each dialect, and which casts a reduction allows.
#pragma once

#include "compiler/ir/dtype.h"

namespace indexjit {

/// How firmly an operand holds its type. NumPy tells only `Weak` from the rest.
enum class Strength : std::uint8_t { Weak, ZeroRank, Array };

struct Promotable {
  DType dtype;
  Strength strength;
};

DType promote(Promotable a, Promotable b, bool torch);

/// Whether an integer type holds the number.
bool fits(__int128 number, DType integer);

/// NumPy's `same_kind` rule. A weak int counts as unsigned too; whether it fits is checked apart.
bool casts_within_kind(Promotable from, DType to);

}  // namespace indexjit
