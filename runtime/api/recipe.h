// A request without its arrays, which is what a host's graph holds of a call.
#pragma once

#include "runtime/call/request.h"
#include "runtime/system/inline_vector.h"

namespace indexjit {

struct Recipe {
  /// Where one of the request's operands comes from.
  struct Slot {
    enum class From : std::uint8_t {
      Argument,  ///< The next argument.
      Foreign,   ///< Likewise, but the user gave another library's array, whose rules it keeps.
      Constant,  ///< The fields below.
    };

    From from = From::Argument;
    Traits traits{};  ///< Of an argument, only `literal` counts.
    DType dtype{};
    std::array<std::int64_t, 2> bits{};
    Extents shape{}, strides{};
    std::vector<char> bytes{};  ///< None for an array whose elements are never read.
  };

  Postfix postfix{};
  Verb verb = Verb::Get;
  WriteOptions writing{};
  std::optional<DType> dtype{};
  std::vector<std::string> names{};
  std::vector<Slot> slots{};
  std::vector<Transform> transforms{};

  /// The slot of each argument.
  [[nodiscard]] std::vector<int> argument_slots() const;
  /// The arguments that it writes to. Their new contents are its first results.
  [[nodiscard]] std::vector<int> written() const;

  /// The request's operands. They point into the recipe and the arguments.
  void lay_out(std::span<const Operand> arguments, InlineVector<Operand, 8>& operands) const;
  /// With `copy` it writes to new arrays.
  [[nodiscard]] Request request(std::span<const Operand> operands, bool copy) const;
};

/// `from` says where each operand is to come from. Constant arrays are C-ordered.
Recipe recipe_of(const Request& request, std::span<const Recipe::Slot::From> from);

/// Heeds the slot's traits.
Traits traits_in(const Recipe::Slot& slot, Traits argument);

// In these, `wanted` are arguments, in ascending order.

/// It goes on to take an upstream for each result that is `used`.
Recipe with_gradient(Recipe recipe, std::span<const int> wanted, const std::vector<bool>& used);
Recipe with_tangent(Recipe recipe, std::span<const int> wanted);
Recipe with_batch(Recipe recipe, std::span<const int> wanted);

/// One line of text, which saved programs hold; see docs/pytorch.md.
std::string key_of(const Recipe& recipe);
/// Raises a `ValueError` if the key is damaged, or is from a later format.
Recipe recipe_from_key(std::string_view key);

}  // namespace indexjit
