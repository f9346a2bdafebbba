#include "compiler/frontend/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <utility>

#include "compiler/frontend/advice.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

constexpr char32_t kInvalid = 0xFFFFFFFF;

struct Character {
  char32_t code;
  std::size_t bytes;
};

/// The first UTF-8 character of `rest`, which is not empty.
Character decode(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || rest.size() < bytes) return {kInvalid, 1};
  char32_t code = lead & (0x7F >> bytes);
  for (const char next : rest.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {kInvalid, 1};
    code = code << 6 | (next & 0x3F);
  }
  const bool overlong = code < (bytes == 4 ? 0x10000U : bytes == 3 ? 0x800U : 0x80U);
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return overlong || surrogate || code > 0x10FFFF ? Character{kInvalid, 1} : Character{code, bytes};
}

bool within(char32_t c, char32_t first, char32_t last) { return c >= first && c <= last; }
bool is_digit(char32_t c) { return within(c, '0', '9'); }

/// Includes the spaces and invisible marks that come along when text is pasted.
bool is_space(char32_t c) {
  return c == ' ' || within(c, '\t', '\r') || c == 0x85 || c == 0xA0 || within(c, 0x2000, 0x200F) ||
         within(c, 0x2028, 0x202F) || within(c, 0x205F, 0x2060) || c == 0x3000 || c == 0xFEFF;
}

bool is_line_break(char32_t c) {
  return c == '\n' || c == '\r' || c == 0x85 || within(c, 0x2028, 0x2029);
}

/// Outside ASCII: everything but the blocks of punctuation, symbols and pictures.
bool is_letter(char32_t c) {
  if (c < 0x80) return c == '_' || within(c | 0x20, 'a', 'z');
  if (c < 0xC0) return c == 0xAA || c == 0xB5 || c == 0xBA;
  if (within(c, 0x2100, 0x214F) || within(c, 0x2090, 0x209C)) return true;
  return c != 0xD7 && c != 0xF7 && !within(c, 0x2000, 0x2BFF) && !within(c, 0x3000, 0x3004) &&
         !within(c, 0x3008, 0x3020) && !within(c, 0xE000, 0xF8FF) && !within(c, 0xFE10, 0xFE6F) &&
         !within(c, 0xFEFF, 0xFF20) && !within(c, 0xFF3B, 0xFF40) && !within(c, 0xFF5B, 0xFF65) &&
         !within(c, 0xFFF0, 0xFFFF) && !within(c, 0x1F000, 0x1FAFF) && c <= 0x3FFFF;
}

/// Columns that a character takes in a terminal.
int display_width(char32_t c) {
  if (within(c, 0x300, 0x36F) || within(c, 0x200B, 0x200F) || c == 0xFEFF) return 0;
  const bool wide = within(c, 0x2E80, 0xA4CF) || within(c, 0xAC00, 0xD7A3) ||
                    within(c, 0xFF01, 0xFF60) || within(c, 0x1F300, 0x3FFFF);
  return wide ? 2 : 1;
}

std::optional<Literal> whole_number(std::string_view digits, int base) {
  Literal literal;
  for (const char digit : digits) {
    const auto value = std::string_view("0123456789abcdef", base).find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    literal.integer = literal.integer > kHugeInteger / base
                          ? kHugeInteger
                          : std::min<__int128>(literal.integer * base + value, kHugeInteger);
  }
  return digits.empty() ? std::nullopt : std::optional(literal);
}

/// For a decimal number that is far from 1.
bool is_below_one(const std::string& digits) {
  const std::size_t mark = digits.find('e');
  const double exponent =
      mark != std::string::npos ? std::strtod(digits.c_str() + mark + 1, nullptr) : 0;
  const auto point = static_cast<double>(std::min({digits.find('.'), mark, digits.size()}));
  return exponent + point < static_cast<double>(digits.find_first_not_of("0."));
}

std::optional<Literal> read_number(std::string_view spelling) {
  if (spelling.ends_with('_') || spelling.find("__") != std::string_view::npos) return std::nullopt;
  std::string digits;
  for (const char c : spelling) {
    if (c != '_') digits.push_back(is_letter(c) ? static_cast<char>(c | 0x20) : c);
  }
  for (const auto& [prefix, base] : {std::pair("0x", 16), std::pair("0o", 8), std::pair("0b", 2)}) {
    if (digits.starts_with(prefix)) return whole_number(std::string_view(digits).substr(2), base);
  }
  if (std::ranges::all_of(digits, is_digit)) {
    const bool padded = digits[0] == '0' && digits.find_first_not_of('0') != std::string::npos;
    return padded ? std::nullopt : whole_number(digits, 10);
  }
  const bool imaginary = digits.ends_with('j');
  if (imaginary) digits.pop_back();
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (end != digits.data() + digits.size()) return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    value = is_below_one(digits) ? 0 : std::numeric_limits<double>::infinity();
  }
  return imaginary ? Literal{Kind::Complex, 0, {0, value}} : Literal{Kind::Float, 0, value};
}

std::size_t number_length(std::string_view rest) {
  const bool hexadecimal = rest.starts_with("0x") || rest.starts_with("0X");
  std::size_t length = 1;
  for (; length < rest.size(); ++length) {
    const auto c = static_cast<unsigned char>(rest[length]);
    const bool sign = (c == '+' || c == '-') && (rest[length - 1] | 0x20) == 'e' && !hexadecimal;
    if (c >= 0x80 || !(is_digit(c) || is_letter(c) || c == '.' || sign)) break;
  }
  return length;
}

std::size_t name_length(std::string_view rest) {
  std::size_t length = 0;
  while (length < rest.size()) {
    const Character next = decode(rest.substr(length));
    if (!is_letter(next.code) && !is_digit(next.code)) break;
    length += next.bytes;
  }
  return length;
}

std::size_t symbol_length(std::string_view rest) {
  for (const std::string_view symbol :
       {"...", "//=", "**=", "<<=", ">>=", "//", "**", "<<", ">>", "==", "!=",
        "<=",  ">=",  ":=",  "+=",  "*=",  "-=", "/=", "%=", "&=", "|=", "^="}) {
    if (rest.starts_with(symbol)) return symbol.size();
  }
  return std::string_view("+-*/%=()[],:.;<>&|^~").find(rest[0]) != std::string_view::npos ? 1 : 0;
}

[[noreturn]] void refuse(std::string_view source, std::string_view place, char32_t code) {
  if (code == kInvalid) fail_at(source, place, "the text is not valid UTF-8");
  std::array<char, 16> name{};
  const bool printable = within(code, '!', '~');
  (void)std::snprintf(name.data(), name.size(), printable ? "'%c'" : "U+%04X",
                      static_cast<unsigned>(code));
  const std::string shown =
      code > 0xA0 ? text(" ('", place.substr(0, decode(place).bytes), "')") : "";
  fail_at(source, place,
          text("unexpected character ", name.data(), shown, advice_on_character(code)));
}

}  // namespace

std::vector<Word> split_words(std::string_view source) {
  std::vector<Word> words;
  bool broken = false;
  for (std::string_view rest = source; !rest.empty();) {
    const std::size_t count = words.size();
    const Character first = decode(rest);
    std::size_t length = first.bytes;
    if (first.code == '#') {
      length = std::min(rest.find_first_of("\r\n"), rest.size());
    } else if (is_space(first.code)) {
      broken = broken || is_line_break(first.code);
    } else if (rest.starts_with("\\\n") || rest.starts_with("\\\r")) {
      length = rest.starts_with("\\\r\n") ? 3 : 2;
    } else if (first.code == '"' || first.code == '\'') {
      length = 1 + name_length(rest.substr(1));
      if (!rest.substr(length++).starts_with(rest[0])) refuse(source, rest, first.code);
      words.push_back({Word::Type::String, rest.substr(0, length)});
    } else if (is_digit(first.code) ||
               (first.code == '.' && rest.size() > 1 && is_digit(rest[1]))) {
      length = number_length(rest);
      const std::optional<Literal> number = read_number(rest.substr(0, length));
      if (!number) fail_at(source, rest, "invalid number");
      words.push_back({Word::Type::Number, rest.substr(0, length), *number});
    } else if (is_letter(first.code)) {
      length = name_length(rest);
      words.push_back({Word::Type::Name, rest.substr(0, length)});
    } else {
      length = symbol_length(rest);
      if (length == 0) refuse(source, rest, first.code);
      words.push_back({Word::Type::Symbol, rest.substr(0, length)});
    }
    if (words.size() > count) words.back().starts_line = std::exchange(broken, false);
    rest.remove_prefix(length);
  }
  const std::string_view last = words.empty() ? source.substr(0, 0) : words.back().text;
  words.push_back({Word::Type::End, last.substr(last.size())});
  return words;
}

bool Words::accept(std::string_view spelling) {
  if (peek().text != spelling) return false;
  ++next_;
  return true;
}

void Words::expect(std::string_view spelling, std::string_view wanted) {
  if (!accept(spelling))
    complain(peek(), text("expected ", wanted, advice_on_keyword(peek().text)));
}

std::optional<Literal> Words::number() {
  if (accept("True")) return Literal{Kind::Bool, 1};
  if (accept("False")) return Literal{Kind::Bool, 0};
  return peek().type == Word::Type::Number ? std::optional(take().number) : std::nullopt;
}

void Words::complain(const Word& word, std::string_view problem) const {
  fail_at(source_, word.text, problem);
}

Words::Nested::Nested(Words& words) : depth_(++words.depth_) {
  constexpr int kMaxDepth = 32;
  if (depth_ > kMaxDepth) words.complain(words.peek(), "nesting is limited to 32 levels");
}

void fail_at(std::string_view source, std::string_view place, std::string_view problem) {
  constexpr std::size_t kContext = 100;  // Bytes shown on each side of the mistake.
  const auto at = static_cast<std::size_t>(place.data() - source.data());
  const std::size_t line_start = source.substr(0, at).find_last_of("\r\n") + 1;
  const std::size_t end =
      std::min({source.find_first_of("\r\n", at), source.size(), at + kContext});
  std::string line;
  std::size_t column = 0;
  for (std::size_t next = line_start; next < end;) {
    const Character c = decode(source.substr(next));
    if (next + kContext >= at) {
      const bool control = c.code < ' ' || c.code == 0x7F || c.code == kInvalid;
      line += control ? (c.code == '\t' ? " " : "?") : source.substr(next, c.bytes);
      if (next < at) column += display_width(c.code);
    }
    next += c.bytes;
  }
  const std::string_view before = source.substr(0, at);
  const auto lines_before =
      std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
  fail(ErrorKind::Value, problem, lines_before > 0 ? text(" (line ", lines_before + 1, ")") : "",
       "\n    ", line, "\n    ", std::string(column, ' '), "^");
}

}  // namespace indexjit
