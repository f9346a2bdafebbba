// Splits a plan's text into words, and reports mistakes with a pointer to their place.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "compiler/frontend/literal.h"

namespace indexjit {

struct Word {
  enum class Type : std::uint8_t { Name, Number, String, Symbol, End };
  Type type;
  std::string_view text;  ///< A part of the plan's text, which also tells where the word is.
  Literal number{};
  bool starts_line = false;  ///< A line break comes before it, and no backslash before that.
};

/// The last word is `End`. Any spacing, line breaks and comments are dropped.
std::vector<Word> split_words(std::string_view text);

/// The words of a text, and how far they have been read.
class Words {
 public:
  explicit Words(std::string_view source) : source_(source), words_(split_words(source)) {}

  [[nodiscard]] const Word& peek(std::size_t ahead = 0) const {
    return words_[std::min(next_ + ahead, words_.size() - 1)];
  }
  const Word& take() { return words_[std::min(next_++, words_.size() - 1)]; }
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling, std::string_view wanted);
  /// Takes `True`, `False` or a number.
  std::optional<Literal> number();
  [[noreturn]] void complain(const Word& word, std::string_view problem) const;

  /// Counts one level of nesting for as long as it lives.
  class Nested {
   public:
    explicit Nested(Words& words);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

 private:
  std::string_view source_;
  std::vector<Word> words_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

/// Raises a `ValueError` that shows the line of `text` around `place`, with a caret under it.
[[noreturn]] void fail_at(std::string_view text, std::string_view place, std::string_view problem);

}  // namespace indexjit
