#include "compiler/frontend/expressions.h"

#include <utility>

#include "compiler/frontend/advice.h"
#include "compiler/frontend/constants.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

// Stand-ins for operand numbers, until all parameters are known.
constexpr std::int64_t kFillOperand = -1;
constexpr std::int64_t kFirstConstant = -2;

bool is_keyword(std::string_view name) {
  constexpr std::string_view kKeywords =
      " None and as assert async await break class continue def del elif else except finally for "
      "from global if import in is lambda nonlocal not or pass raise return try while with yield ";
  return kKeywords.find(text(" ", name, " ")) != std::string_view::npos;
}

constexpr std::array kTypes{boolean, i8,   i16, i32, i64, u8,   u16,         u32,        u64,
                            f16,     bf16, f32, f64, c64, c128, kFloat8E4M3, kFloat8E5M2};

std::optional<DType> find_dtype(std::string_view name) {
  if (name == "int" || name == "float" || name == "complex")
    return name == "int" ? i64 : name == "float" ? f64 : c128;
  const auto* found =
      std::ranges::find_if(kTypes, [&](DType each) { return to_text(each) == name; });
  return found != kTypes.end() ? std::optional(*found) : std::nullopt;
}

std::string_view unquoted(const Word& word) {
  return word.type == Word::Type::String ? word.text.substr(1, word.text.size() - 2) : word.text;
}

/// For a module's name before a '.'. With a member that a parameter has, it is a parameter.
void refuse_module(const Words& words, const Word& module) {
  const std::string_view name = words.peek(1).text;
  if (words.peek(1).type != Word::Type::Name || name == "T" || name == "oindex" ||
      name == "vindex" || find_callable(name, Spelling::Attribute) ||
      find_callable(name, Spelling::Method))
    return;
  const bool is_called = words.peek(2).text == "(";
  if (is_called && find_callable(name, Spelling::Function))
    words.complain(module, text("a plan's functions have no prefix: write ", name, "(...)"));
  words.complain(module, text("a plan has no ", module.text, ".", name,
                              advice_on_module_member(name, is_called)));
}

}  // namespace

ExpressionParser::ExpressionParser(Words& words, Parsed& parsed, Rules rules, bool has_fill,
                                   std::span<const std::string> sparse)
    : words_(words), parsed_(parsed), rules_(rules), has_fill_(has_fill), sparse_(sparse) {
  rules_.implicit = true;
}

void ExpressionParser::define(const Word& name) {
  if (is_keyword(name.text) || name.text == "True" || name.text == "False")
    words_.complain(name, text("'", name.text, "' is a keyword, not a name"));
  if (slots_.contains(name.text))
    words_.complain(name, text("'", name.text, "' is already a parameter: choose another name"));
  if (!definitions_.try_emplace(name.text, definitions_.size()).second)
    words_.complain(name, text("'", name.text, "' is already defined: choose another name"));
}

void ExpressionParser::finish() {
  for (Token& token : parsed_.postfix) {
    if (token.type != Token::Type::Operand || token.value >= 0) continue;
    token.value = std::ssize(parsed_.parameters) + (token.value == kFillOperand
                                                        ? std::ssize(parsed_.constants)
                                                        : kFirstConstant - token.value);
  }
}

int ExpressionParser::expression(int precedence) {
  int links = signed_power();
  for (bool compared = false;;) {
    const OpRow* row = find_operator(words_.peek().text, 2);
    if (row == nullptr || row->precedence < precedence) return links;
    if (row->yield == Yield::Truth && std::exchange(compared, true))
      words_.complain(words_.peek(),
                      "comparisons can't be chained, and & binds tighter than they do: write (a < "
                      "b) & (b < c)");
    words_.take();
    links = std::max(links, expression(row->precedence + 1));
    push(Token::arithmetic(row->op));
  }
}

int ExpressionParser::signed_power() {
  const OpRow* prefix = find_operator(words_.peek().text, 1);
  if (prefix != nullptr || words_.peek().text == "+") {
    words_.take();
    const Words::Nested nested(words_);
    const int links = signed_power();
    if (prefix != nullptr) push(Token::arithmetic(prefix->op));
    return links;
  }
  const int links = chain();
  if (!words_.accept("**")) return links;
  const Words::Nested nested(words_);
  signed_power();
  push(call_token(Function::Power));
  return links;
}

int ExpressionParser::chain() {
  for (int links = atom();; check_links(++links)) {
    if (words_.accept("[")) {
      subscript(Indexing::Plain);
    } else if (words_.accept(".")) {
      attribute();
    } else {
      if (words_.peek().text == "(" && !words_.peek().starts_line)
        words_.complain(words_.peek(), "only a function's name can be called");
      return links;
    }
  }
}

void ExpressionParser::attribute() {
  const Word& word = words_.take();
  if (word.text == "T") return push(Token::transpose());
  if (word.text == "oindex" || word.text == "vindex") {
    words_.expect("[", "'['");
    return subscript(word.text == "oindex" ? Indexing::Outer : Indexing::Vectorised);
  }
  if (const auto member = find_callable(word.text, Spelling::Attribute)) return push(member->token);
  if (const auto method = find_callable(word.text, Spelling::Method)) return call(*method, 1);
  if (find_callable(word.text, Spelling::Function))
    words_.complain(word,
                    text(word.text, " is a function, not a method: write ", word.text, "(x, ...)"));
  if (const std::string advice = advice_on_attribute(word.text); !advice.empty())
    words_.complain(word, text("a plan has no .", word.text, advice));
  words_.complain(
      word, text("expected T, oindex or vindex, or one of ", list_callables(Spelling::Method), ", ",
                 list_callables(Spelling::Attribute)));
}

int ExpressionParser::atom() {
  const Word& word = words_.peek();
  if (words_.accept("(")) {
    const Words::Nested nested(words_);
    const int links = expression();
    words_.expect(")", "')'");
    return links;
  }
  if (const std::optional<Literal> literal = words_.number()) {
    const bool small = literal->kind == Kind::Int && literal->integer == literal->saturated();
    small ? push(Token::integer(literal->saturated())) : constant(number_constant(*literal));
    return 0;
  }
  if (word.type != Word::Type::Name) words_.complain(word, "expected a name, a number or '('");
  if (is_keyword(word.text))
    words_.complain(
        word, text("'", word.text, "' is a keyword, not a name", advice_on_keyword(word.text)));
  words_.take();
  if (words_.peek().text != "(" || words_.peek().starts_line) {
    name(word);
  } else if (const auto function = find_callable(word.text, Spelling::Function)) {
    call(*function, 0);
  } else {
    words_.complain(word, text("there is no function '", word.text, "'; a plan can call ",
                               list_callables(Spelling::Function)));
  }
  return 0;
}

void ExpressionParser::name(const Word& word) {
  if (const auto defined = definitions_.find(word.text); defined != definitions_.end())
    return push(Token::recall(defined->second));
  if (is_module(word.text) && words_.peek().text == ".") refuse_module(words_, word);
  const auto [entry, added] = slots_.try_emplace(word.text, slots_.size());
  if (added) parsed_.parameters.emplace_back(word.text);
  uses.push_back({&word, static_cast<int>(entry->second)});
  // A name that is subscripted is certainly an array; the others are counted at the call.
  if (words_.peek().text == "[" && std::ranges::find(arrays_, entry->second) == arrays_.end()) {
    arrays_.push_back(entry->second);
    check_arrays(arrays_.size());
  }
  push(Token::operand(entry->second));
  attach_rules(std::ranges::count(sparse_, word.text) > 0);
}

void ExpressionParser::attach_rules(bool sparse_gradient) {
  if (has_fill_) push({.type = Token::Type::Operand, .value = kFillOperand});
  Rules rules = rules_;
  rules.sparse_gradient = sparse_gradient;
  push(Token::at(rules, has_fill_));
}

/// Arguments may come in any order, so their tokens are set aside and appended at the end.
void ExpressionParser::call(const Callable& callable, int given_already) {
  const Words::Nested nested(words_);
  words_.expect("(", "'('");
  const std::span<const char* const> names = callable.row.names();
  std::vector<Postfix> arguments(names.size(), {Token::none()});
  unsigned given = (1U << given_already) - 1;
  const auto at_the_word = [&](const Word& word, auto act) {
    try {
      return act();
    } catch (const Error& error) {
      words_.complain(word, error.what());
    }
  };
  bool named = false;
  for (int position = given_already; words_.peek().text != ")"; ++position) {
    const Word& word = words_.peek();
    const bool keyword = word.type == Word::Type::Name && words_.peek(1).text == "=";
    if (named && !keyword)
      words_.complain(word, "an argument without a keyword can't follow one with");
    named = keyword;
    const int place = at_the_word(
        word, [&] { return callable.parameter_for(keyword ? word.text : "", position, given); });
    given |= 1U << place;
    for (int skipped = keyword ? 2 : 0; skipped > 0; --skipped) words_.take();
    const auto first = std::ssize(parsed_.postfix);
    argument(names[place]);
    arguments[place].assign(parsed_.postfix.begin() + first, parsed_.postfix.end());
    parsed_.postfix.resize(first);
    if (!words_.accept(",")) break;
  }
  if (words_.peek().text != ")") words_.complain(words_.peek(), "expected ')' or ','");
  at_the_word(words_.take(), [&] { callable.require_arguments(given); });
  for (const Postfix& tokens : std::span(arguments).subspan(given_already))
    parsed_.postfix.insert(parsed_.postfix.end(), tokens.begin(), tokens.end());
  push(callable.token);
  if (callable.row.family == Family::Range) attach_rules(false);
}

void ExpressionParser::argument(std::string_view parameter) {
  if (words_.accept("None")) return push(Token::none());
  if (parameter == "dtype") return dtype();
  if (parameter == "axis" && at_tuple(",)")) return axes();
  if (words_.peek().text == "[") return constant(read_list(words_));
  if (parameter != "mode") return void(expression());
  const Word& word = words_.take();
  if (word.type != Word::Type::String || (unquoted(word) != "raise" && unquoted(word) != "fill"))
    words_.complain(word, R"(expected "raise" or "fill", in quotes)");
  push(Token::integer(static_cast<int>(unquoted(word) == "raise" ? Mode::Raise : Mode::Fill)));
}

void ExpressionParser::axes() {
  const Words::Nested nested(words_);
  words_.take();
  std::size_t count = 0;
  while (words_.peek().text != ")") {
    expression();
    ++count;
    if (!words_.accept(",")) break;
  }
  words_.expect(")", "')' or ','");
  push(Token::tuple(count));
}

void ExpressionParser::dtype() {
  const Word& word = words_.take();
  if (const std::optional<DType> found = find_dtype(unquoted(word)))
    return push(Token::element_type(*found));
  words_.complain(word, text("expected a dtype, without a prefix: ", with_commas(kTypes)));
}

void ExpressionParser::constant(Constant value) {
  push({.type = Token::Type::Operand, .value = kFirstConstant - std::ssize(parsed_.constants)});
  parsed_.constants.push_back(std::move(value));
}

/// Whether a tuple in parentheses comes next, and then one of these symbols, as in `x[(i, j)]` or
/// `x[()]`.
bool ExpressionParser::at_tuple(std::string_view followers) const {
  if (words_.peek().text != "(") return false;
  bool comma = words_.peek(1).text == ")";
  int depth = 0;
  for (std::size_t ahead = 0; words_.peek(ahead).type != Word::Type::End; ++ahead) {
    const std::string_view word = words_.peek(ahead).text;
    depth += word == "(" || word == "[" ? 1 : word == ")" || word == "]" ? -1 : 0;
    comma = comma || (depth == 1 && word == ",");
    if (depth > 0) continue;
    const std::string_view next = words_.peek(ahead + 1).text;
    return comma && next.size() == 1 && followers.find(next) != std::string_view::npos;
  }
  return false;
}

void ExpressionParser::subscript(Indexing how) {
  const Words::Nested nested(words_);
  const bool tuple = at_tuple("]") && words_.accept("(");
  const std::string_view close = tuple ? ")" : "]";
  std::size_t items = 0;
  while (words_.peek().text != close || (items == 0 && !tuple)) {
    item();
    ++items;
    if (!words_.accept(",")) break;
  }
  words_.expect(close, text("'", close, "' or ','"));
  if (tuple) words_.expect("]", "']'");
  push(Token::subscript(how, items));
}

void ExpressionParser::item() {
  if (words_.accept("...")) return push(Token::ellipsis());
  if (words_.peek().text == "[")
    return constant(read_list(words_));  // Never an operand: in Python, `[0] * 2` repeats.
  const auto bound = [&] {
    const std::string_view word = words_.peek().text;
    const bool absent = word == ":" || word == "," || word == "]" || words_.accept("None");
    absent ? push(Token::none()) : void(expression());
  };
  if (words_.peek().text == "," || words_.peek().text == "]")
    words_.complain(words_.peek(), "expected an index");
  bound();
  if (!words_.accept(":")) return;
  bound();
  words_.accept(":") ? bound() : push(Token::none());
  push(Token::slice());
}

}  // namespace indexjit
