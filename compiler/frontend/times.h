// NumPy's dates and durations, which are int64 counts of a unit. The lowest is NaT, which acts as
// NaN.
#pragma once

#include "compiler/frontend/joint.h"

namespace indexjit {

inline constexpr std::int64_t kNotATime = INT64_MIN;

bool has_times(std::span<const Item> items);

/// The same instants or spans in a unit that is at least as fine.
Lazy to_unit(Lazy lazy, DType to);
/// Gives all of them the finest of their units. Raises unless all are dates, or all durations.
void to_common_unit(Folding& folding, std::span<Item> items, bool in_index);

/// An int64 that ranks as the time does, and in which NaT wins that combiner. And the way back.
Wire time_rank(Wire time, Combine how);
Wire ranked_time(Wire rank, Combine how, DType dtype);

/// A comparison, `isnan`, `minimum` or `maximum`.
Lazy operate_on_times(Folding& folding, Op op, std::span<Item> inputs, bool in_index);

}  // namespace indexjit
