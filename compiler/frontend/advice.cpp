#include "compiler/frontend/advice.h"

#include "compiler/frontend/functions.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

struct Lookalike {
  std::u32string_view characters;
  const char* instead;
};

constexpr Lookalike kLookalikes[] = {
    {U"\u2212\u2010\u2011\u2012\u2013\u2014", "'-'"},
    {U"\u00D7\u00B7\u2217\u22C5", "'*'"},
    {U"\u00F7\u2215\u2044", "'/'"},
    {U"\u2026", "'...'"},
    {U"\u2264", "'<='"},
    {U"\u2265", "'>='"},
    {U"\u2260", "'!='"},
    {U"\u2018\u2019\u201C\u201D", "a straight quote"},
    {U"\u00B2", "'** 2'"},
    {U"!\u00AC", "'~'"},
    {U"@", "the product as a sum, such as sum(a[:, :, None] * b, axis=1),"}};

struct Habit {
  std::string_view names;  ///< With a space on each side of each.
  const char* instead;
};

constexpr Habit kAttributes[] = {
    {" transpose t mT ", ".T"},
    {" unsqueeze ", "a subscript with None, such as x[:, None],"},
    {" squeeze ", "a subscript with 0, such as x[:, 0],"},
    {" take gather index_select at iloc ", "a subscript, such as x[i],"},
    {" to type float double half long bool ", "a cast, such as x.astype(float32),"},
    {" clamp ", "clip(x, low, high)"},
    {" pow ", "x ** k"},
    {" amin ", "min(x, ...)"},
    {" amax ", "max(x, ...)"}};

constexpr Habit kKeywords[] = {
    {" and ", "'&'"}, {" or ", "'|'"}, {" not ", "'~'"}, {" if else ", "where(condition, x, y)"}};

bool is_among(std::string_view name, std::string_view names) {
  return names.find(text(" ", name, " ")) != std::string_view::npos;
}

std::string write_instead(std::string_view what) { return text(": write ", what, " instead"); }

std::string advice_from(std::span<const Habit> habits, std::string_view name) {
  for (const Habit& habit : habits) {
    if (is_among(name, habit.names)) return write_instead(habit.instead);
  }
  return {};
}

}  // namespace

std::string advice_on_character(char32_t code) {
  // The full-width forms of East Asian keyboards follow the order of ASCII.
  constexpr char32_t kFullWidth = 0xFF01 - '!';
  if (code >= kFullWidth + '!' && code <= kFullWidth + '~')
    return write_instead(std::string{'\'', static_cast<char>(code - kFullWidth), '\''});
  for (const Lookalike& row : kLookalikes) {
    if (row.characters.find(code) != std::u32string_view::npos) return write_instead(row.instead);
  }
  return {};
}

std::string advice_on_attribute(std::string_view name) {
  if (is_among(name, " shape ndim ")) return ": pass the number as an argument instead";
  if (is_among(name, " reshape view flatten ravel permute "))
    return ": do that to the argument before the call instead";
  return advice_from(kAttributes, name);
}

std::string advice_on_keyword(std::string_view name) { return advice_from(kKeywords, name); }

std::string advice_on_module_member(std::string_view name, bool is_called) {
  if (name == "newaxis") return write_instead("None");
  if (!is_called) return ": pass it as an argument instead";
  std::string advice = advice_from(kAttributes, name);
  return advice.empty() ? text("; a plan can call ", list_callables(Spelling::Function)) : advice;
}

bool is_module(std::string_view name) {
  return is_among(name, " ij indexjit np numpy torch jnp jax cp cupy math ");
}

}  // namespace indexjit
