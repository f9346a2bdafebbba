// A parsed plan, in the form that every language's `Plan` shares.
#pragma once

#include "compiler/frontend/parser.h"
#include "runtime/call/request.h"

namespace indexjit {

/// What a plan's requests ask for, beside their tokens.
struct RequestOptions {
  WriteOptions writing{};
  bool copy = false;
  bool any_order = false;
};

class TextPlan {
 public:
  TextPlan(Parsed statement, RequestOptions options);
  TextPlan(const TextPlan&) = delete;
  TextPlan& operator=(const TextPlan&) = delete;

  const Parsed parsed;
  const RequestOptions options;
  const std::vector<int> written;  ///< As `parsed` gives them.
  /// How many new arrays a call gives. `out` can take the place of one, if there is nothing else.
  const int results;
  const bool takes_out;

  /// The operands that follow the arguments, and come before the fill value.
  [[nodiscard]] std::span<const Operand> constants() const { return constants_; }

  /// The plan's tokens, or `earlier` ones from this function, with those of a grouping in place of
  /// the parameter `slot`. The grouping's own operands start at `first_operand`.
  [[nodiscard]] Postfix with_grouping(std::span<const Token> earlier, std::size_t slot,
                                      std::span<const Token> grouping,
                                      std::size_t first_operand) const;

  /// `postfix`, unless it is empty, takes the place of the plan's own.
  [[nodiscard]] Request request(std::span<const Operand> operands, const Operand* out,
                                std::span<const Token> postfix) const {
    return {.postfix = postfix.empty() ? parsed.postfix : postfix,
            .identity = postfix.empty() ? identity_ : 0,
            .operands = operands,
            .names = parsed.parameters,
            .verb = parsed.verb,
            .ordered = options.writing.ordered,
            .duplicates = options.writing.duplicates,
            .copy = options.copy,
            .any_order = options.any_order,
            .out = out};
  }

  /// Raises the `TypeError` of a call with the wrong number of arguments.
  [[noreturn]] void fail_argument_count(std::size_t given) const;

 private:
  std::uint64_t identity_;
  std::vector<Extents> layouts_;  ///< Each constant's shape and then its strides.
  std::vector<Operand> constants_;
};

}  // namespace indexjit
