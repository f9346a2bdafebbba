// Expressions as every front end records them: a flat list of tokens in postfix order.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/statement.h"

namespace indexjit {

inline constexpr int kMaxArrays = 64;
inline constexpr int kMaxLinks = 1024;
inline constexpr int kMaxRank = 64;
/// Views that reuse views can double in size at each step; this stops them early.
inline constexpr std::size_t kMaxTokens = std::size_t{1} << 17;

enum class Indexing : std::uint8_t { Plain, Outer, Vectorised };

/// How a chain treats its indices.
struct Rules {
  Mode mode = Mode::Raise;
  bool wrap_negative = true;
  Dialect dialect = Dialect::Auto;
  /// Set for a plan's parameters, which decide library and dialect only once subscripted.
  bool implicit = false;
};

/// Has no padding, so tokens can be hashed and compared as words.
struct Token {
  enum class Type : std::uint8_t {
    Operand,     ///< Pushes operand number `value`.
    Integer,     ///< Pushes `value`, as a Python int.
    None,        ///< A new axis, or an absent bound of a slice.
    Ellipsis,    ///< `...`
    Colon,       ///< The slice `:`.
    Slice,       ///< Pops start, stop and step.
    At,          ///< Pops an array and, if `count` is 2, its fill value; `value` holds `Rules`.
    Subscript,   ///< Pops a view and `count` - 1 items; `detail` is the `Indexing`.
    Permute,     ///< Pops a view and `count` - 1 axes.
    Transpose,   ///< Pops a view.
    Arithmetic,  ///< Pops `count` operands; `detail` is the `Op`.
  };

  Type type;
  std::uint8_t detail = 0;
  std::uint16_t unused = 0;
  std::uint32_t count = 0;  ///< How many items this pops.
  std::int64_t value = 0;

  static Token operand(std::size_t slot) { return {Type::Operand, 0, 0, 0, std::int64_t(slot)}; }
  static Token integer(std::int64_t value) { return {Type::Integer, 0, 0, 0, value}; }
  static Token none() { return {Type::None}; }
  static Token ellipsis() { return {Type::Ellipsis}; }
  static Token colon() { return {Type::Colon}; }
  static Token slice() { return {Type::Slice, 0, 0, 3}; }
  static Token transpose() { return {Type::Transpose, 0, 0, 1}; }
  static Token permute(std::size_t axes) { return {Type::Permute, 0, 0, std::uint32_t(axes + 1)}; }
  static Token subscript(Indexing how, std::size_t items) {
    return {Type::Subscript, static_cast<std::uint8_t>(how), 0, std::uint32_t(items + 1)};
  }
  static Token arithmetic(Op op) {
    return {Type::Arithmetic, static_cast<std::uint8_t>(op), 0,
            static_cast<std::uint32_t>(row_of(op).inputs)};
  }
  static Token at(Rules rules, bool has_fill) {
    return {Type::At, 0, 0, has_fill ? 2U : 1U,
            static_cast<int>(rules.mode) | static_cast<int>(rules.dialect) << 2 |
                (rules.wrap_negative ? 16 : 0) | (rules.implicit ? 32 : 0)};
  }

  [[nodiscard]] Rules rules() const {
    return {static_cast<Mode>(value & 3), (value & 16) != 0, static_cast<Dialect>(value >> 2 & 3),
            (value & 32) != 0};
  }
};
static_assert(sizeof(Token) == 16);

using Postfix = std::vector<Token>;

/// Where the expression that ends just before `end` begins.
inline std::size_t expression_start(std::span<const Token> postfix, std::size_t end) {
  for (std::size_t missing = 1; missing > 0; missing += postfix[end].count) {
    --end;
    --missing;
  }
  return end;
}

/// Which tokens lie inside a subscript's brackets, where arithmetic is int64 and voids spread.
std::vector<bool> find_indices(std::span<const Token> postfix);

/// Raise the `ValueError` of a limit if the count is past it.
void check_links(std::size_t links);
void check_arrays(std::size_t arrays);
void check_tokens(std::size_t tokens);
void check_rank(std::size_t rank);

}  // namespace indexjit
