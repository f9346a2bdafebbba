// Parses the expressions of a plan's text. parser.cpp has the lines around them.
#pragma once

#include <unordered_map>

#include "compiler/frontend/functions.h"
#include "compiler/frontend/lexer.h"
#include "compiler/frontend/parser.h"

namespace indexjit {

/// Each rule of the grammar appends its tokens, and returns the number of links in the longest
/// chain that it read.
class ExpressionParser {
 public:
  ExpressionParser(Words& words, Parsed& parsed, Rules rules, bool has_fill,
                   std::span<const std::string> sparse);

  /// Operands, and between them the operators that bind at least so tightly.
  int expression(int precedence = 1);
  /// From here on, the name stands for the next `Define` token's expression.
  void define(const Word& name);
  /// Gives constants and the fill value their operands, which follow all parameters.
  void finish();

  /// Each use of a parameter so far.
  struct Use {
    const Word* word;
    int parameter;
  };
  std::vector<Use> uses;

 private:
  int signed_power();
  int chain();
  void attribute();
  int atom();
  void name(const Word& word);
  /// Gives the plan's options to the array that the latest tokens make.
  void attach_rules(bool sparse_gradient);
  void call(const Callable& callable, int given_already);
  void argument(std::string_view parameter);
  void axes();
  void dtype();
  void constant(Constant value);
  [[nodiscard]] bool at_tuple(std::string_view followers) const;
  void subscript(Indexing how);
  void item();
  void push(Token token) { parsed_.postfix.push_back(token); }

  Words& words_;
  Parsed& parsed_;
  Rules rules_;
  bool has_fill_;
  std::span<const std::string> sparse_;
  std::unordered_map<std::string_view, std::size_t> slots_, definitions_;
  std::vector<std::size_t> arrays_;
};

}  // namespace indexjit
