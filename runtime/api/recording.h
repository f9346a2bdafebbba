// Records the tokens of a view as its subscripts are applied, for the C++ and Python front ends.
#pragma once

#include <algorithm>

#include "compiler/frontend/postfix.h"
#include "runtime/system/inline_vector.h"

namespace indexjit {

/// `Handles` is a vector of whatever stands for an operand. Equal handles share a slot.
template <class Handles>
struct Recording {
  InlineVector<Token, 10> postfix;
  Handles operands;
  int links = 0;  ///< In the longest chain.

  void push_operand(const auto& handle) { postfix.push_back(Token::operand(slot_of(handle))); }

  /// Pushes another expression.
  [[gnu::always_inline]] void push(const Recording& other) {
    check_tokens(postfix.size() + other.postfix.size());
    postfix.append(other.postfix);
    if (operands.size() > 0) return merge_operands(other);
    for (const auto& handle : other.operands) operands.push_back(handle);
  }

  /// Ends a step on a chain of `before` links. Subscripts and transposes are links; arithmetic,
  /// which takes no longer to fold for what came before, is none.
  void end_link(Token token, int before) {
    links =
        before + (token.type == Token::Type::Arithmetic || token.type == Token::Type::Call ? 0 : 1);
    if (links > kMaxLinks) [[unlikely]]
      check_links(links);
    postfix.push_back(token);
  }

 private:
  /// Renumbers the last tokens, which are those of `other`.
  void merge_operands(const Recording& other) {
    InlineVector<std::size_t, 8> slots;
    for (const auto& handle : other.operands) slots.push_back(slot_of(handle));
    for (Token& token : std::span(postfix).last(other.postfix.size())) {
      if (token.type == Token::Type::Operand)
        token.value = static_cast<std::int64_t>(slots[token.value]);
    }
  }

  std::size_t slot_of(const auto& handle) {
    const auto slot =
        static_cast<std::size_t>(std::ranges::find(operands, handle) - operands.begin());
    if (slot == operands.size()) operands.push_back(handle);
    return slot;
  }
};

}  // namespace indexjit
