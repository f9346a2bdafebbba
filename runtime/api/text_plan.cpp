#include "runtime/api/text_plan.h"

#include <algorithm>
#include <atomic>

#include "compiler/ir/error.h"

namespace indexjit {

Postfix TextPlan::with_grouping(std::span<const Token> earlier, std::size_t slot,
                                std::span<const Token> grouping, std::size_t first_operand) const {
  if (std::ranges::count(written, static_cast<int>(slot)) > 0 ||
      (parsed.verb == Verb::Grad && parsed.postfix[0] == Token::operand(slot)))
    fail(ErrorKind::Type, "`", parsed.parameters[slot],
         "` is written to, so it can't be a grouping");
  Postfix postfix;
  for (const Token& token : earlier.empty() ? parsed.postfix : earlier) {
    if (token != Token::operand(slot)) {
      postfix.push_back(token);
      continue;
    }
    check_tokens(postfix.size() + grouping.size());
    for (const Token& own : grouping)
      postfix.push_back(own.type == Token::Type::Operand ? Token::operand(first_operand + own.value)
                                                         : own);
  }
  return postfix;
}

TextPlan::TextPlan(Parsed statement, RequestOptions options)
    : parsed(std::move(statement)),
      options(options),
      written(parsed.written()),
      results(parsed.expressions() > 0 || !options.copy ? parsed.expressions()
                                                        : static_cast<int>(written.size())),
      takes_out(results == 1 && written.empty()),
      layouts_(parsed.constants.size()) {
  static std::atomic<std::uint64_t> plans{0};
  identity_ = ++plans;
  for (const auto& [type, bytes] : parsed.constants) {
    Extents& layout = layouts_[constants_.size()];
    for (const Int& extent : type.shape) layout.push_back(extent.value());
    for (const Int& stride : type.strides) layout.push_back(stride.value());
    constants_.push_back({.data = const_cast<char*>(bytes.data()),
                          .shape = layout.data(),
                          .strides = layout.data() + type.shape.size(),
                          .dtype = type.dtype,
                          .rank = static_cast<std::uint16_t>(type.shape.size()),
                          .traits = type.traits,
                          .bits = {type.bits[0].value(), type.bits[1].value()}});
  }
}

void TextPlan::fail_argument_count(std::size_t given) const {
  fail(ErrorKind::Type, "the plan takes ", parsed.parameters.size(), " arguments (",
       with_commas(parsed.parameters), "), but got ", given);
}

}  // namespace indexjit
