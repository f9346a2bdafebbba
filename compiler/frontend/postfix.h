// Expressions as every front end records them: a flat list of tokens in postfix order.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/statement.h"

namespace indexjit {

inline constexpr int kMaxArrays = 64;
inline constexpr int kMaxLinks = 1024;
inline constexpr int kMaxRank = 64;
inline constexpr int kMaxLines = 256;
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
  bool sparse_gradient = false;
  std::optional<std::int64_t> padding{};  ///< An index that equals it makes its element void.
};

enum class Function : std::uint8_t;

/// Has no padding, so tokens can be hashed and compared as words.
struct Token {
  enum class Type : std::uint8_t {
    Operand,     ///< Pushes operand number `value`.
    Integer,     ///< Pushes `value`, as a Python int.
    None,        ///< A new axis, or an absent bound of a slice.
    Ellipsis,    ///< `...`
    Colon,       ///< The slice `:`.
    Slice,       ///< Pops start, stop and step.
    At,          ///< Pops an array and, if `count` is 2, its fill value; see `rules`.
    Subscript,   ///< Pops a view and `count` - 1 items; `detail` is the `Indexing`.
    Permute,     ///< Pops a view and `count` - 1 axes.
    Transpose,   ///< Pops a view.
    Arithmetic,  ///< Pops `count` operands; `detail` is the `Op`.
    Call,   ///< Pops all arguments of the `Function` in `detail`; `None` stands for an absent one.
    Tuple,  ///< Pops `count` axes.
    ElementType,  ///< Pushes the `DType` in `value`.
    Recall,       ///< Pushes what the `Define` numbered `value` holds, as if its tokens stood here.
    // These occur only as the root, and as its inputs.
    Define,  ///< Pops an expression.
    Write,   ///< Pops a target and values. `detail` is the `Verb`, and `value` is 1 for `-=`.
    Lines,   ///< Pops definitions and writes, and then results. With `value` 1 those are a tuple,
             ///< even one.
  };

  Type type;
  std::uint8_t detail = 0;
  std::uint16_t flags = 0;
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
  /// Saved programs hold these flags, so each bit keeps its meaning.
  static Token at(const Rules& rules, bool has_fill) {
    const int flags = static_cast<int>(rules.mode) | static_cast<int>(rules.dialect) << 2 |
                      (rules.wrap_negative ? 16 : 0) | (rules.implicit ? 32 : 0) |
                      (rules.sparse_gradient ? 64 : 0) | (rules.padding ? 128 : 0);
    return {Type::At, 0, static_cast<std::uint16_t>(flags), has_fill ? 2U : 1U,
            rules.padding.value_or(0)};
  }
  static Token tuple(std::size_t axes) { return {Type::Tuple, 0, 0, std::uint32_t(axes)}; }
  static Token element_type(DType dtype) {
    return {Type::ElementType, 0, 0, 0, std::bit_cast<std::int64_t>(dtype)};
  }
  static Token recall(std::size_t definition) {
    return {Type::Recall, 0, 0, 0, std::int64_t(definition)};
  }
  static Token define() { return {Type::Define, 0, 0, 1}; }
  static Token write(Verb verb, bool subtracts) {
    return {Type::Write, static_cast<std::uint8_t>(verb), 0, 2, subtracts ? 1 : 0};
  }
  static Token lines(std::size_t inputs, bool tuple) {
    return {Type::Lines, 0, 0, std::uint32_t(inputs), tuple ? 1 : 0};
  }

  [[nodiscard]] Rules rules() const {
    return {.mode = static_cast<Mode>(flags & 3),
            .wrap_negative = (flags & 16) != 0,
            .dialect = static_cast<Dialect>(flags >> 2 & 3),
            .implicit = (flags & 32) != 0,
            .sparse_gradient = (flags & 64) != 0,
            .padding = (flags & 128) != 0 ? std::optional(value) : std::nullopt};
  }
  [[nodiscard]] Function function() const { return static_cast<Function>(detail); }

  friend bool operator==(const Token&, const Token&) = default;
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

/// The tokens [begin, end) of one expression.
struct Phrase {
  std::size_t begin, end;
};

/// The inputs of the token before `end`, in order.
std::vector<Phrase> inputs_of(std::span<const Token> postfix, std::size_t end);

inline bool has_lines(std::span<const Token> postfix) {
  return postfix.back().type == Token::Type::Lines;
}

/// The operands that `Write` tokens write to, in order of first write.
std::vector<int> written_operands(std::span<const Token> postfix);

/// How many of the lines are expressions.
int count_expressions(std::span<const Token> postfix);

bool asks_for_sparse_gradient(std::span<const Token> postfix);

/// Which tokens lie inside a subscript's brackets or a grouping's labels, where arithmetic is int64
/// and voids spread. `whole` says whether the expression itself does.
std::vector<bool> find_indices(std::span<const Token> postfix, bool whole = false);

/// Raise the `ValueError` of a limit if the count is past it.
void check_links(std::size_t links);
void check_lines(std::size_t lines);
void check_arrays(std::size_t arrays);
void check_tokens(std::size_t tokens);
void check_rank(std::size_t rank);

}  // namespace indexjit
