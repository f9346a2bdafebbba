#include "compiler/frontend/postfix.h"

#include "compiler/ir/error.h"

namespace indexjit {

std::vector<bool> find_indices(std::span<const Token> postfix) {
  std::vector<bool> in_index(postfix.size());
  std::vector<bool> pending{false};
  for (std::size_t at = postfix.size(); at-- > 0;) {
    in_index[at] = pending.back();
    pending.pop_back();
    for (std::uint32_t input = 0; input < postfix[at].count; ++input) {
      pending.push_back(in_index[at] || (postfix[at].type == Token::Type::Subscript && input > 0));
    }
  }
  return in_index;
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

void check_rank(std::size_t rank) {
  if (rank > kMaxRank) fail(ErrorKind::Value, "rank is limited to 64, but got ", rank, " axes");
}

}  // namespace indexjit
