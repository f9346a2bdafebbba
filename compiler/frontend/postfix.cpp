#include "compiler/frontend/postfix.h"

#include <algorithm>

#include "compiler/frontend/functions.h"
#include "compiler/ir/error.h"

namespace indexjit {

std::vector<Phrase> inputs_of(std::span<const Token> postfix, std::size_t end) {
  std::vector<Phrase> inputs(postfix[--end].count);
  for (auto input = inputs.rbegin(); input != inputs.rend(); ++input) {
    *input = {expression_start(postfix, end), end};
    end = input->begin;
  }
  return inputs;
}

std::vector<int> written_operands(std::span<const Token> postfix) {
  std::vector<int> operands;
  for (const auto [begin, end] : inputs_of(postfix, postfix.size())) {
    const auto operand = static_cast<int>(postfix[begin].value);
    if (postfix[end - 1].type == Token::Type::Write && std::ranges::count(operands, operand) == 0)
      operands.push_back(operand);
  }
  return operands;
}

int count_expressions(std::span<const Token> postfix) {
  const auto is_statement = [](const Token& token) {
    return token.type == Token::Type::Define || token.type == Token::Type::Write;
  };
  return static_cast<int>(postfix.back().count - std::ranges::count_if(postfix, is_statement));
}

bool asks_for_sparse_gradient(std::span<const Token> postfix) {
  return std::ranges::any_of(postfix,
                             [](const Token& token) { return token.rules().sparse_gradient; });
}

std::vector<bool> find_indices(std::span<const Token> postfix, bool whole) {
  std::vector<bool> in_index(postfix.size());
  std::vector<bool> pending{whole};
  for (std::size_t at = postfix.size(); at-- > 0;) {
    const Token& token = postfix[at];
    in_index[at] = pending.back();
    pending.pop_back();
    const Family family =
        token.type == Token::Type::Call ? row_of(token.function()).family : Family::Elementwise;
    for (std::uint32_t input = 0; input < token.count; ++input) {
      pending.push_back(family == Family::Elementwise
                            ? in_index[at] || (token.type == Token::Type::Subscript && input > 0)
                            : family == Family::Labelled && input == 0);
    }
  }
  return in_index;
}

void check_lines(std::size_t lines) {
  if (lines > kMaxLines)
    fail(ErrorKind::Value, "a plan is limited to 256 lines and results in all");
}

void check_links(std::size_t links) {
  if (links > kMaxLinks) fail(ErrorKind::Value, "a chain is limited to 1,024 links");
}

void check_arrays(std::size_t arrays) {
  if (arrays > kMaxArrays) fail(ErrorKind::Value, "a statement is limited to 64 distinct arrays");
}

void check_tokens(std::size_t tokens) {
  if (tokens > kMaxTokens) fail(ErrorKind::Value, "an expression is limited to 131,072 terms");
}

[[gnu::hot]] void check_rank(std::size_t rank) {
  if (rank > kMaxRank) fail(ErrorKind::Value, "rank is limited to 64, but got ", rank, " axes");
}

}  // namespace indexjit
