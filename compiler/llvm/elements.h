// Elements in registers: loading, storing, converting and computing, as compiler/ir/numbers.h
// defines.
#pragma once

#include "compiler/ir/numbers.h"
#include "compiler/llvm/builder.h"

namespace indexjit::cpu {

/// Scalars or vectors. Bools are bytes that hold 0 or 1, and halves are their 16 bits.
struct Number {
  Value* real = nullptr;
  Value* imaginary = nullptr;

  [[nodiscard]] int lanes() const { return Builder::lanes_of(real); }
  /// Applies `f` to each part.
  Number map(auto f) const { return {f(real), imaginary == nullptr ? nullptr : f(imaginary)}; }
};

/// `lanes` elements in memory: `step` items apart if `pointer` is a scalar, else one per pointer.
struct Place {
  Value* pointer;
  int lanes;
  DType dtype;
  int step = 1;
};

llvm::Type* part_type(Builder& b, DType dtype);

Number spread(Builder& b, Number number, int lanes);
Number choose(Builder& b, Value* truth, Number yes, Number no);
/// The same for a truth that follows the data, on which a branch would often go wrong.
Number blend(Builder& b, Value* truth, Number yes, Number no);
/// The element whose bytes are the two words.
Number from_words(Builder& b, Value* low, Value* high, DType dtype);
Number identity(Builder& b, Combine how, DType dtype);
Value* same_bits(Builder& b, Number x, Number y);

/// Lanes where `mask` is false are not read, and their values are arbitrary. Null reads all.
Number load(Builder& b, const Place& place, Value* mask = nullptr);
void store(Builder& b, const Place& place, Number number, Value* mask = nullptr);
/// Stores whole cache lines past the caches, which spares reading them first. Other threads need
/// not see them before `finish_streaming`.
void stream(Builder& b, Value* line, Value* vector);
void finish_streaming(Builder& b);

Number cast(Builder& b, Number number, DType from, DType to);
/// Rounds to a bfloat16 what arithmetic on those has given. Any NaN is then quiet, and has no bits
/// to lose, so it needs no care.
Value* result_as_bfloat(Builder& b, Value* real);
Number bitcast(Builder& b, Number number, DType to);
/// `dtype` is that of the inputs. A zero divisor gives 0.
Number compute(Builder& b, Op op, DType dtype, Number x, Number y);
Number combine(Builder& b, Combine how, DType dtype, Number current, Number value);
/// True only if no lane is NaN, or the zero that wins a tie with the other. One comparison then
/// decides their `Min` or `Max` with any float.
/// A maximum whose totals hold no -0 need only keep that zero out of them. For it, each lane of
/// `watched` is zero if they may hold one, and otherwise infinity.
Value* are_ordinary(Builder& b, Combine how, Value* floats, Value* watched = nullptr);
/// As `combine` and `update`, for one such float.
Value* ordinary_extreme(Builder& b, Combine how, Value* current, Value* value);
void update_ordinary(Builder& b, Combine how, const Place& place, Value* value, Value* mask);
/// Combines `value`, of the place's type, into memory.
void update(Builder& b, Combine how, const Place& place, Number value, Value* mask = nullptr);
/// The same for one element, without a branch: unless the truth holds, a local variable is written.
void update_or_discard(Builder& b, Combine how, const Place& place, Number value, Value* truth);

}  // namespace indexjit::cpu
