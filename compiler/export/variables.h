// The numbers that an exported function learns only when it runs, and questions about formulas.
#pragma once

#include <set>
#include <span>

#include "compiler/ir/integer.h"

namespace indexjit::exported {

/// A variable's id is its place in the list of them.
struct Variable {
  enum class Type : std::uint8_t {
    Scalar,  ///< A word of a scalar argument. An integer is extended to 64 bits.
    Extent,  ///< A named extent.
    Length,  ///< How many points of a mask are true.
  };
  Type type;
  std::string name;
  Int limit{};  ///< The most that a length can be.
};

/// The ids of the variables in any of `numbers`.
std::set<int> variables_in(std::span<const Int> numbers);

/// A formula that is at least `number` whatever the masks hold, and has no length in it.
Int highest(const Int& number, std::span<const Variable> variables);

}  // namespace indexjit::exported
