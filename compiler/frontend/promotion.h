// The result types of arithmetic in each dialect, and which casts a reduction allows.
#pragma once

#include "compiler/ir/dtype.h"

namespace indexjit {

/// Whose rules give the types. JAX's depend on whether `jax_enable_x64` is on.
enum class Promotion : std::uint8_t { NumPy, Torch, Jax32, Jax64 };

/// How firmly an operand holds its type. NumPy and JAX tell only `Weak` from the rest.
enum class Strength : std::uint8_t { Weak, ZeroRank, Array };

struct Promotable {
  DType dtype;
  Strength strength;
};

DType promote(Promotable a, Promotable b, Promotion rules);

/// The type that a Python number of the same kind as `dtype` has among other numbers.
DType default_type(DType dtype, Promotion rules);
/// The type of a quotient or a mean.
DType quotient_type(DType dtype, Promotion rules);
/// The type in which `sqrt`, `exp` and their like are computed.
DType real_type(DType dtype, Promotion rules);
/// The type of a sum.
DType sum_type(DType dtype, Promotion rules);

/// Whether an integer type holds the number.
bool fits(__int128 number, DType integer);

/// NumPy's `same_kind` rule. A weak int counts as unsigned too; whether it fits is checked apart.
bool casts_within_kind(Promotable from, DType to);

}  // namespace indexjit
