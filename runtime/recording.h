// Records the tape of a view as its subscripts are applied, for the C++ and Python front ends.
#pragma once

#include <algorithm>

#include "compiler/frontend/tape.h"
#include "runtime/inline_vector.h"

namespace indexjit {

/// `Handles` is a vector of whatever stands for an operand. Equal handles share a slot.
template <class Handles>
struct Recording {
  InlineVector<Token, 10> tape;
  Handles operands;
  int links = 0;  ///< In the longest chain.

  void push_operand(const auto& handle) { tape.push_back(Token::operand(slot_of(handle))); }

  /// Pushes another expression.
  void push(const Recording& other) {
    check_tokens(tape.size() + other.tape.size());
    const std::size_t first = tape.size();
    tape.append(other.tape);
    if (operands.size() == 0) {
      for (const auto& handle : other.operands) operands.push_back(handle);
      return;
    }
    InlineVector<std::size_t, 8> slots;
    for (const auto& handle : other.operands) slots.push_back(slot_of(handle));
    for (Token& token : std::span(tape).subspan(first)) {
      if (token.type == Token::Type::Operand)
        token.value = static_cast<std::int64_t>(slots[token.value]);
    }
  }

  /// Ends a subscript, a transpose or an arithmetic step on a chain of `before` links.
  void end_link(Token token, int before) {
    links = before + 1;
    if (links > kMaxLinks) [[unlikely]]
      check_links(links);
    tape.push_back(token);
  }

 private:
  std::size_t slot_of(const auto& handle) {
    const auto slot =
        static_cast<std::size_t>(std::ranges::find(operands, handle) - operands.begin());
    if (slot == operands.size()) operands.push_back(handle);
    return slot;
  }
};

}  // namespace indexjit
