#include "compiler/frontend/parser.h"

#include <algorithm>
#include <map>

#include "compiler/frontend/advice.h"
#include "compiler/frontend/expressions.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

constexpr std::size_t kMaxText = std::size_t{64} * 1024;

/// A line takes all that can go on from it, line breaks or not. So a break ends a line only where
/// the next word could not be part of it.
class Parser {
 public:
  Parser(std::string_view source, Rules rules, bool has_fill, std::span<const std::string> sparse)
      : words_(source), expressions_(words_, parsed_, rules, has_fill, sparse) {}

  Parsed parse() && {
    const Word& first = words_.peek();
    do {
      const Word& start = words_.peek();
      if (results_ > 0)
        words_.complain(start,
                        "only the last line can be an expression: name the earlier one with :=");
      line();
      if (lines_ > kMaxLines)
        words_.complain(start, "a plan is limited to 256 lines and results in all");
    } while (has_another_line());
    if (parsed_.parameters.empty()) words_.complain(first, "a plan needs at least one named array");
    if (results_ == 0 && written_.empty())
      words_.complain(words_.peek(), "expected a write or an expression after the last :=");
    for (const auto& [word, parameter] : expressions_.uses) {
      if (written_.empty() && word->text == "out")
        words_.complain(*word,
                        "an expression can't use the name 'out', which stands for its result");
    }
    expressions_.finish();
    join_lines();
    return std::move(parsed_);
  }

 private:
  struct Operator {
    Verb verb;
    bool subtracts = false;
  };

  void line() {
    const Word& first = words_.peek();
    const std::size_t used = expressions_.uses.size();
    ++lines_;
    if (first.type == Word::Type::Name && words_.peek(1).text == ":=") {
      words_.take();
      words_.take();
      expressions_.expression();
      refuse_stale_reads(used);
      expressions_.define(first);
      return parsed_.postfix.push_back(Token::define());
    }
    expressions_.expression();
    const bool chain = is_chain();
    if (words_.peek().text == ":=") words_.complain(first, "only a name can be defined with :=");
    if (const std::optional<Operator> how = assignment()) {
      if (!chain)
        words_.complain(
            first,
            "only a name or its subscripts can be assigned to, and none that := has defined");
      return write(first, used, *how);
    }
    for (results_ = 1; words_.accept(",") && !at_end_of_text(); ++results_, ++lines_)
      expressions_.expression();
    refuse_stale_reads(used);
  }

  void write(const Word& first, std::size_t used, Operator how) {
    const int destination = expressions_.uses[used].parameter;
    Postfix& postfix = parsed_.postfix;
    expressions_.expression();
    refuse_stale_reads(used + 1);
    if (written_.try_emplace(destination, how.verb).first->second != how.verb)
      words_.complain(first, text("all writes to '", parsed_.parameters[destination],
                                  "' must use one operator; += and -= count as one"));
    if (how.verb == Verb::Set && postfix.back().type == Token::Type::At)
      parsed_.assignments.emplace_back(expressions_.uses.back().parameter, destination);
    postfix.push_back(Token::write(how.verb, how.subtracts));
    if (words_.peek().text == "," && words_.peek(1).type == Word::Type::End) words_.take();
  }

  void refuse_stale_reads(std::size_t first_use) const {
    for (const auto& [word, parameter] : std::span(expressions_.uses).subspan(first_use)) {
      if (!written_.contains(parameter)) continue;
      words_.complain(
          *word,
          text("'", word->text,
               "' can't be read after a line that writes it, since every line sees the arrays as "
               "they were at the call: name what you need with := before that line"));
    }
  }

  [[nodiscard]] bool at_end_of_text() const { return words_.peek().type == Word::Type::End; }

  bool has_another_line() {
    const bool separated = words_.accept(";") || words_.peek().starts_line;
    if (!separated && !at_end_of_text())
      words_.complain(words_.peek(), text("expected an operator or the end of the text",
                                          advice_on_keyword(words_.peek().text)));
    return !at_end_of_text();
  }

  /// One expression or one write has the tokens of a view's verb.
  void join_lines() {
    Postfix& postfix = parsed_.postfix;
    const Token last = postfix.back();
    if (lines_ > 1 || (last.type == Token::Type::Write && last.value != 0))
      return postfix.push_back(Token::lines(lines_, false));
    if (last.type != Token::Type::Write) return;
    parsed_.verb = static_cast<Verb>(last.detail);
    postfix.pop_back();
  }

  /// Whether the last tokens are a name with subscripts and transposes.
  [[nodiscard]] bool is_chain() const {
    const std::span<const Token> postfix = parsed_.postfix;
    std::size_t end = postfix.size();
    while (postfix[end - 1].type == Token::Type::Subscript ||
           postfix[end - 1].type == Token::Type::Transpose) {
      const std::uint32_t count = postfix[--end].count;
      for (std::uint32_t item = 1; item < count; ++item) end = expression_start(postfix, end);
    }
    return postfix[end - 1].type == Token::Type::At;
  }

  std::optional<Operator> assignment() {
    if (words_.accept("-=")) return Operator{.verb = Verb::Add, .subtracts = true};
    // A symbol such as `min=` is two words. After a line break, any other name starts a line.
    const Word& word = words_.peek();
    const bool named = word.type == Word::Type::Name && words_.peek(1).text == "=";
    const std::string spelled = text(word.text, named ? "=" : "");
    for (const CombineRow& row : kCombiners) {
      if (!row.verb || spelled != row.symbol) continue;
      for (int left = named ? 2 : 1; left > 0; --left) words_.take();
      return Operator{*row.verb};
    }
    if (word.text.ends_with('=')) words_.complain(word, "expected =, +=, -=, *=, min= or max=");
    return std::nullopt;
  }

  Words words_;
  Parsed parsed_;
  ExpressionParser expressions_;
  std::size_t lines_ = 0;  ///< With each result counted as one.
  int results_ = 0;
  std::map<int, Verb> written_;
};

}  // namespace

std::vector<int> Parsed::written() const {
  if (has_lines(postfix)) return written_operands(postfix);
  return verb == Verb::Get || verb == Verb::Grad ? std::vector<int>()
                                                 : std::vector{static_cast<int>(postfix[0].value)};
}

int Parsed::expressions() const {
  if (!has_lines(postfix)) return verb == Verb::Get || verb == Verb::Grad ? 1 : 0;
  return count_expressions(postfix);
}

Parsed parse(std::string_view text, Rules rules, bool has_fill,
             std::span<const std::string> sparse) {
  if (text.size() > kMaxText) {
    fail(ErrorKind::Value, "a plan's text is limited to 64 KiB, but got ", text.size(), " bytes");
  }
  Parsed parsed = Parser(text, rules, has_fill, sparse).parse();
  for (const std::string& name : sparse) {
    if (std::ranges::count(parsed.parameters, name) == 0)
      fail(ErrorKind::Value, "sparse_grad names '", name, "', which is no parameter of the plan");
  }
  return parsed;
}

}  // namespace indexjit
