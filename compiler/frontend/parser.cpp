#include "compiler/frontend/parser.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "compiler/frontend/lexer.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

constexpr std::size_t kMaxText = std::size_t{64} * 1024;
constexpr int kMaxDepth = 32;

bool is_keyword(std::string_view name) {
  constexpr std::string_view kKeywords =
      " None and as assert async await break class continue def del elif else except finally for "
      "from global if import in is lambda nonlocal not or pass raise return try while with yield ";
  return kKeywords.find(text(" ", name, " ")) != std::string_view::npos;
}

OperandType weak_type(const Literal& literal) {
  OperandType type{.dtype = literal.kind == Kind::Int ? i64 : literal.default_dtype(),
                   .traits = Traits{.role = Role::Weak}};
  if (literal.is_whole()) {
    type.bits = {static_cast<std::int64_t>(literal.integer),
                 static_cast<std::int64_t>(literal.integer >> 64)};
  } else {
    type.bits = {std::bit_cast<std::int64_t>(literal.inexact.real()),
                 std::bit_cast<std::int64_t>(literal.inexact.imag())};
  }
  return type;
}

/// Each rule of the grammar returns the number of links in the longest chain that it read.
class Parser {
 public:
  Parser(std::string_view source, Rules rules, bool has_fill)
      : source_(source), words_(split_words(source)), rules_(rules), has_fill_(has_fill) {
    rules_.implicit = true;
  }

  Parsed parse() && {
    const Word& first = peek();
    expression();
    const bool chain = is_chain();
    if (const std::optional<Verb> verb = assignment()) {
      if (!chain) complain(first, "only a name or its subscripts can be assigned to");
      parsed_.verb = *verb;
      expression();
    }
    if (!accept(",")) accept(";");
    if (peek().type != Word::Type::End)
      complain(peek(), "expected an operator or the end of the text");
    if (parsed_.parameters.empty()) complain(first, "a plan needs at least one named array");
    if (parsed_.verb == Verb::Get && out_ != nullptr) {
      complain(*out_, "an expression can't use the name 'out', which stands for its result");
    }
    for (const std::size_t at : constant_tokens_)
      parsed_.postfix[at].value += std::ssize(parsed_.parameters);
    for (const std::size_t at : fill_tokens_) {
      parsed_.postfix[at] = Token::operand(parsed_.parameters.size() + parsed_.constants.size());
    }
    return std::move(parsed_);
  }

 private:
  /// Counts one level of nesting for as long as it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(++parser.depth_) {
      if (depth_ > kMaxDepth) parser.complain(parser.peek(), "nesting is limited to 32 levels");
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] const Word& peek(std::size_t ahead = 0) const {
    return words_[std::min(next_ + ahead, words_.size() - 1)];
  }
  [[noreturn]] void complain(const Word& word, std::string_view problem) const {
    fail_at(source_, word.text, problem);
  }
  bool accept(std::string_view spelling) {
    if (peek().text != spelling) return false;
    ++next_;
    return true;
  }
  void expect(std::string_view spelling, std::string_view wanted) {
    if (!accept(spelling)) complain(peek(), text("expected ", wanted));
  }
  void push(Token token) { parsed_.postfix.push_back(token); }
  static int link(int links) {
    check_links(links + 1);
    return links + 1;
  }

  /// Whether the tokens so far are a name with subscripts and transposes.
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

  std::optional<Verb> assignment() {
    // A symbol such as `min=` is two words.
    const bool named = peek().type == Word::Type::Name && peek(1).text == "=";
    const std::string spelled = text(peek().text, named ? "=" : "");
    for (const CombineRow& row : kCombiners) {
      if (row.symbol == nullptr || spelled != row.symbol) continue;
      next_ += named ? 2 : 1;
      return row.verb;
    }
    if (peek().text.ends_with('=')) complain(peek(), "expected =, +=, *=, min= or max=");
    return std::nullopt;
  }

  /// Operands, and between them the operators that bind at least so tightly.
  int expression(int precedence = 1) {
    int links = signed_chain();
    for (;;) {
      const OpRow* row = find_operator(peek().text, 2);
      if (row == nullptr || row->precedence < precedence) return links;
      ++next_;
      links = std::max(links, expression(row->precedence + 1));
      push(Token::arithmetic(row->op));
    }
  }

  int signed_chain() {
    const OpRow* prefix = find_operator(peek().text, 1);
    if (prefix == nullptr && peek().text != "+") return chain();
    ++next_;
    const Nested nested(*this);
    const int links = signed_chain();
    if (prefix != nullptr) push(Token::arithmetic(prefix->op));
    return links;
  }

  int chain() {
    int links = atom();
    for (;; links = link(links)) {
      if (accept("[")) {
        subscript(Indexing::Plain);
      } else if (!accept(".")) {
        if (peek().text == "(") complain(peek(), "a plan can't call functions");
        return links;
      } else if (accept("T")) {
        push(Token::transpose());
      } else {
        const bool outer = accept("oindex");
        if (!outer) expect("vindex", "T, oindex or vindex");
        expect("[", "'['");
        subscript(outer ? Indexing::Outer : Indexing::Vectorised);
      }
    }
  }

  int atom() {
    const Word& word = peek();
    if (accept("(")) {
      const Nested nested(*this);
      const int links = expression();
      expect(")", "')'");
      return links;
    }
    if (const std::optional<Literal> literal = number()) {
      const bool small = literal->kind == Kind::Int && literal->integer == literal->saturated();
      small ? push(Token::integer(literal->saturated())) : constant({weak_type(*literal)});
    } else {
      name(word);
    }
    return 0;
  }

  std::optional<Literal> number() {
    if (accept("True")) return Literal{Kind::Bool, 1};
    if (accept("False")) return Literal{Kind::Bool, 0};
    if (peek().type != Word::Type::Number) return std::nullopt;
    return words_[next_++].number;
  }

  void name(const Word& word) {
    if (word.type != Word::Type::Name) complain(word, "expected a name, a number or '('");
    if (is_keyword(word.text)) complain(word, text("'", word.text, "' is a keyword, not a name"));
    if (word.text == "out" && out_ == nullptr) out_ = &word;
    ++next_;
    const auto [entry, added] = slots_.try_emplace(word.text, slots_.size());
    if (added) parsed_.parameters.emplace_back(word.text);
    // A name that is subscripted is certainly an array; the others are counted at the call.
    if (peek().text == "[" && std::ranges::find(arrays_, entry->second) == arrays_.end()) {
      arrays_.push_back(entry->second);
      check_arrays(arrays_.size());
    }
    push(Token::operand(entry->second));
    if (has_fill_) {
      fill_tokens_.push_back(parsed_.postfix.size());
      push(Token::none());
    }
    push(Token::at(rules_, has_fill_));
  }

  void constant(Constant value) {
    constant_tokens_.push_back(parsed_.postfix.size());
    push(Token::operand(parsed_.constants.size()));
    parsed_.constants.push_back(std::move(value));
  }

  /// Whether the subscript is one tuple in parentheses, as in `x[(i, j)]` or `x[()]`.
  [[nodiscard]] bool at_tuple() const {
    if (peek().text != "(") return false;
    bool comma = peek(1).text == ")";
    int depth = 0;
    for (std::size_t ahead = 0; peek(ahead).type != Word::Type::End; ++ahead) {
      const std::string_view word = peek(ahead).text;
      depth += word == "(" || word == "[" ? 1 : word == ")" || word == "]" ? -1 : 0;
      comma = comma || (depth == 1 && word == ",");
      if (depth == 0) return comma && peek(ahead + 1).text == "]";
    }
    return false;
  }

  void subscript(Indexing how) {
    const Nested nested(*this);
    const bool tuple = at_tuple() && accept("(");
    const std::string_view close = tuple ? ")" : "]";
    std::size_t items = 0;
    while (peek().text != close || (items == 0 && !tuple)) {
      item();
      ++items;
      if (!accept(",")) break;
    }
    expect(close, text("'", close, "' or ','"));
    if (tuple) expect("]", "']'");
    push(Token::subscript(how, items));
  }

  void item() {
    if (accept("...")) return push(Token::ellipsis());
    if (peek().text == "[") return list();  // Never an operand: in Python, `[0] * 2` repeats.
    const auto bound = [&] {
      const std::string_view word = peek().text;
      const bool absent = word == ":" || word == "," || word == "]" || accept("None");
      absent ? push(Token::none()) : void(expression());
    };
    if (peek().text == "," || peek().text == "]") complain(peek(), "expected an index");
    bound();
    if (!accept(":")) return;
    bound();
    accept(":") ? bound() : push(Token::none());
    push(Token::slice());
  }

  void list() {
    std::vector<Literal> elements;
    const Shape shape = nested_list(elements);
    const bool mask = !elements.empty() && std::ranges::all_of(elements, [](const Literal& e) {
      return e.kind == Kind::Bool;
    });
    const DType dtype = mask ? boolean : i64;
    Constant value{{dtype, shape, dense_strides(shape, dtype.size), Traits{.literal = true}}};
    value.bytes.resize(elements.size() * dtype.size);
    for (std::size_t at = 0; at < elements.size(); ++at) {
      store_element(&value.bytes[at * dtype.size], dtype, convert(elements[at], dtype));
    }
    constant(std::move(value));
  }

  Shape nested_list(std::vector<Literal>& elements) {
    if (!accept("[")) {
      const bool negative = accept("-");
      if (!negative) accept("+");
      const Word& word = peek();
      std::optional<Literal> element = number();
      if (!element || !element->is_whole())
        complain(word, "a list can hold only integers or bools");
      if (negative) element = Literal{Kind::Int, -element->integer};
      if (element->integer < INT64_MIN || element->integer > INT64_MAX) {
        complain(word, "a list's integers must fit in 64 bits");
      }
      elements.push_back(*element);
      return {};
    }
    const Nested nested(*this);
    Shape shape;
    std::int64_t length = 0;
    while (peek().text != "]") {
      const Word& word = peek();
      Shape inner = nested_list(elements);
      if (length++ > 0 && inner != shape) complain(word, "the items of a list must have one shape");
      shape = std::move(inner);
      if (!accept(",")) break;
    }
    expect("]", "']' or ','");
    shape.insert(shape.begin(), length);
    return shape;
  }

  std::string_view source_;
  std::vector<Word> words_;
  Rules rules_;
  bool has_fill_;
  std::size_t next_ = 0;
  int depth_ = 0;
  const Word* out_ = nullptr;
  Parsed parsed_;
  std::unordered_map<std::string_view, std::size_t> slots_;
  std::vector<std::size_t> arrays_;
  // Tokens whose operand numbers are known only once all parameters are.
  std::vector<std::size_t> constant_tokens_, fill_tokens_;
};

}  // namespace

Parsed parse(std::string_view text, Rules rules, bool has_fill) {
  if (text.size() > kMaxText) {
    fail(ErrorKind::Value, "a plan's text is limited to 64 KiB, but got ", text.size(), " bytes");
  }
  return Parser(text, rules, has_fill).parse();
}

}  // namespace indexjit
