// The table of combiners: what a store can do with the value that it is given.
#pragma once

#include <cstddef>
#include <optional>

#include "compiler/ir/dtype.h"

namespace indexjit {

/// `Check` only evaluates the nodes, and `Count` counts the points whose condition holds.
enum class Combine : std::uint8_t { Check, Count, Set, Add, Multiply, Min, Max };

/// The value that changes nothing when it is combined. Only a reduction has one.
enum class Identity : std::uint8_t { None, NegativeZero, One, Highest, Lowest };

/// Who gets the gradient of an element that a store has written.
enum class Gradient : std::uint8_t {
  None,
  LastWriter,
  EveryWriter,
  Factors,  ///< Every writer, times the product of the others.
  Winners,  ///< Those that equal the result, evenly.
};

struct CombineRow {
  Combine combine;
  const char* name;
  const char* symbol = nullptr;  ///< Null if it writes nothing.
  std::optional<Verb> verb{};
  Identity identity = Identity::None;
  /// Each step rounds an inexact type, so their order matters, and halves accumulate in float32.
  bool rounds = false;
  bool compares = false;  ///< It keeps one of the two, so their type needs an order.
  Gradient gradient = Gradient::None;
  /// What does the same to memory that holds negatives, given the negative of the value. Without
  /// one, this combiner does, given the value itself.
  std::optional<Combine> negated{};
};

// clang-format off
inline constexpr CombineRow kCombiners[] = {
    {.combine = Combine::Check, .name = "check"},
    {.combine = Combine::Count, .name = "count"},
    {.combine = Combine::Set, .name = "set", .symbol = "=", .verb = Verb::Set,
     .gradient = Gradient::LastWriter, .negated = Combine::Set},
    {.combine = Combine::Add, .name = "add", .symbol = "+=", .verb = Verb::Add,
     .identity = Identity::NegativeZero, .rounds = true, .gradient = Gradient::EveryWriter,
     .negated = Combine::Add},
    {.combine = Combine::Multiply, .name = "multiply", .symbol = "*=", .verb = Verb::Multiply,
     .identity = Identity::One, .rounds = true, .gradient = Gradient::Factors},
    {.combine = Combine::Min, .name = "min", .symbol = "min=", .verb = Verb::Min,
     .identity = Identity::Highest, .compares = true, .gradient = Gradient::Winners,
     .negated = Combine::Max},
    {.combine = Combine::Max, .name = "max", .symbol = "max=", .verb = Verb::Max,
     .identity = Identity::Lowest, .compares = true, .gradient = Gradient::Winners,
     .negated = Combine::Min},
};
// clang-format on

/// Whether each row of a table is at the place of its own enumerator.
template <class Row, std::size_t kSize, class Enum>
constexpr bool is_indexed_by(const Row (&table)[kSize], Enum Row::* key) {
  for (std::size_t at = 0; at < kSize; ++at) {
    if (static_cast<std::size_t>(table[at].*key) != at) return false;
  }
  return true;
}
static_assert(is_indexed_by(kCombiners, &CombineRow::combine));

constexpr const CombineRow& row_of(Combine how) {
  return kCombiners[static_cast<std::size_t>(how)];
}

constexpr bool order_matters(Combine how, DType dtype) {
  return row_of(how).rounds && is_inexact(dtype);
}

/// Whether each element is accumulated in a wider type, and rounded only at the end.
constexpr bool rounds_once(Combine how, DType dtype) {
  return row_of(how).rounds && is_half(dtype);
}

/// Whether pieces of the updates can be reduced apart. A complex product has no identity:
/// (1 + 0j) * inf has a NaN in it.
constexpr bool has_identity(Combine how, DType dtype) {
  const Identity identity = row_of(how).identity;
  return identity != Identity::None && !(identity == Identity::One && is_complex(dtype));
}

}  // namespace indexjit
