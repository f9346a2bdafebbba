// A parsed plan, in the form that every language's `Plan` shares.
#pragma once

#include "compiler/frontend/parser.h"
#include "runtime/call/request.h"

namespace indexjit {

class TextPlan {
 public:
  TextPlan(Parsed statement, WriteOptions options);
  TextPlan(std::string_view text, Rules rules, bool has_fill, WriteOptions options)
      : TextPlan(parse(text, rules, has_fill), options) {}
  TextPlan(const TextPlan&) = delete;
  TextPlan& operator=(const TextPlan&) = delete;

  const Parsed parsed;
  const WriteOptions options;

  /// The operands that follow the arguments, and come before the fill value.
  [[nodiscard]] std::span<const Operand> constants() const { return constants_; }

  [[nodiscard]] Request request(std::span<const Operand> operands, const Operand* out) const {
    return {.postfix = parsed.postfix,
            .identity = identity_,
            .operands = operands,
            .names = parsed.parameters,
            .verb = parsed.verb,
            .ordered = options.ordered,
            .duplicates = options.duplicates,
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
