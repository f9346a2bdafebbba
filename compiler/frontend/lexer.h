// Splits a plan's text into words, and reports mistakes with a pointer to their place.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/frontend/literal.h"

namespace indexjit {

struct Word {
  enum class Type : std::uint8_t { Name, Number, Symbol, End };
  Type type;
  std::string_view text;  ///< A part of the plan's text, which also tells where the word is.
  Literal number{};
};

/// The last word is `End`. Any spacing, line breaks and comments are dropped.
std::vector<Word> split_words(std::string_view text);

/// Raises a `ValueError` that shows the line of `text` around `place`, with a caret under it.
[[noreturn]] void fail_at(std::string_view text, std::string_view place, std::string_view problem);

}  // namespace indexjit
