#include "compiler/export/argument_type.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "compiler/frontend/postfix.h"
#include "compiler/ir/error.h"

namespace indexjit::exported {
namespace {

struct Spelling {
  std::string_view brief;
  DType dtype;
};

constexpr std::array<Spelling, 15> kSpellings{{
    {"bool", boolean},
    {"i8", i8},
    {"i16", i16},
    {"i32", i32},
    {"i64", i64},
    {"u8", u8},
    {"u16", u16},
    {"u32", u32},
    {"u64", u64},
    {"f16", f16},
    {"bf16", bf16},
    {"f32", f32},
    {"f64", f64},
    {"c64", c64},
    {"c128", c128},
}};

/// With those that come along when text is pasted: a byte order mark, and no-break, thin,
/// zero-width and ideographic spaces.
constexpr std::array<std::string_view, 10> kSpaces{
    " ", "\t", "\r", "\n", "\uFEFF", "\u00A0", "\u202F", "\u2009", "\u200B", "\u3000"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Text that is safe to print, and short, whatever `raw` holds.
std::string printable(std::string_view raw) {
  constexpr std::size_t kLongest = 200;
  std::string shown(raw.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return raw.size() > kLongest ? shown + "..." : shown;
}

class Reader {
 public:
  explicit Reader(std::string_view source) : source_(source), rest_(source) {}

  ArgumentType read() {
    ArgumentType type{.name = std::string(word())};
    if (type.name.empty() || is_digit(type.name[0])) refuse("expected a name");
    if (!accept(':')) refuse("expected ':' after the name");
    type.dtype = dtype();
    type.scalar = !accept('[');
    while (!type.scalar && !accept(']')) {
      type.extents.push_back(extent());
      check_rank(type.extents.size());
      if (!accept(',') && !rest_.starts_with(']')) refuse("expected ',' or ']' after an extent");
    }
    if (!type.scalar && accept(':')) type.fortran = is_fortran();
    skip_spaces();
    if (!rest_.empty()) refuse("unexpected '", printable(rest_), "' at the end");
    return type;
  }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail(ErrorKind::Value, "bad argument type '", printable(source_), "': ", pieces...,
         "\nWrite an array as x:f32[rows,256], one in Fortran order as x:f32[rows,256]:F, and a "
         "scalar as k:i64.");
  }

  [[nodiscard]] std::size_t space_length() const {
    for (const std::string_view space : kSpaces) {
      if (rest_.starts_with(space)) return space.size();
    }
    return 0;
  }

  void skip_spaces() {
    while (const std::size_t length = space_length()) rest_.remove_prefix(length);
  }

  bool accept(char symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view word() {
    skip_spaces();
    const std::string_view start = rest_;
    while (!rest_.empty() && is_name_character(rest_[0]) && space_length() == 0) {
      rest_.remove_prefix(1);
    }
    return start.substr(0, start.size() - rest_.size());
  }

  DType dtype() {
    const std::string_view given = word();
    std::string lower(given);
    for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    std::string known;
    for (const auto& [brief, dtype] : kSpellings) {
      if (lower == brief || lower == to_text(dtype)) return dtype;
      known += text(brief, ", ");
    }
    refuse(given.empty() ? "expected a dtype" : text("unknown dtype '", printable(given), "'"),
           "; use ", known, "or a full name such as float32");
  }

  bool is_fortran() {
    const std::string_view order = word();
    if (order == "F" || order == "f") return true;
    if (order != "C" && order != "c") refuse("expected the order C or F after the second ':'");
    return false;
  }

  Extent extent() {
    const std::string_view given = word();
    if (given.empty()) refuse("expected an extent: a whole number from 0 up, or a name");
    // A sign or digit from outside ASCII must not turn a number into a name.
    const auto last_ascii = std::ranges::find_if(given, [](char c) { return (c & 0x80) == 0; });
    const bool numeric = is_digit(given[0]) || given.starts_with("\u2212") ||
                         (given.starts_with("\xEF\xBC") && last_ascii == given.end());
    if (!numeric) return std::string(given);
    std::string digits(given);
    std::erase(digits, '_');
    // In `[50,000]` the comma is more likely a thousands separator than the start of an axis.
    if (digits.size() > 1 && digits[0] == '0') {
      refuse("the extent '", printable(given), "' starts with 0; commas separate axes");
    }
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc{} || end != digits.data() + digits.size()) {
      refuse("the extent '", printable(given), "' is not a whole number below 2**63");
    }
    return size;
  }

  std::string_view source_;
  std::string_view rest_;
};

}  // namespace

ArgumentType parse_argument_type(std::string_view text) { return Reader(text).read(); }

}  // namespace indexjit::exported
