// A recipe as words. Saved programs hold them, so whatever a release has written must stay
// readable: internal enumerations are spelled by name, and public ones by their numbers.
//
// `at(x)[i].get()` is
//
//     indexjit/1 0 0 0 0 | 0 | 2 argument 0 argument 0 | 4 operand 0 at 1 16 0 operand 1 [] 2 0 | 0
//
// That is the verb, `ordered`, `duplicates` and the dtype; then the names, the slots, the tokens
// and the transforms, each after their number.
#include <algorithm>
#include <charconv>

#include "compiler/frontend/functions.h"
#include "compiler/ir/error.h"
#include "runtime/api/recipe.h"

namespace indexjit {
namespace {

using From = Recipe::Slot::From;
using Type = Token::Type;

constexpr std::string_view kFormat = "indexjit/1";
constexpr std::array kSlotNames{"argument", "foreign", "constant"};
constexpr std::array kRoleNames{"array", "scalar", "number"};
constexpr std::array kJaxNames{"-", "jax32", "jax64"};
constexpr std::array kTransformNames{"gradient", "tangent", "batch"};

/// Which of a token's fields follow its name.
struct TokenRow {
  const char* name;
  int count = 0;  ///< -1 if it varies.
  bool has_value = false;
  int details = 0;  ///< How many values its `detail` can have, if that is a number.
};
constexpr TokenRow kTokens[] = {{.name = "operand", .has_value = true},
                                {.name = "int", .has_value = true},
                                {.name = "None"},
                                {.name = "..."},
                                {.name = ":"},
                                {.name = "slice", .count = 3},
                                {.name = "at", .count = -1, .has_value = true},
                                {.name = "[]", .count = -1, .details = 3},
                                {.name = "permute", .count = -1},
                                {.name = "T", .count = 1},
                                {.name = "op"},
                                {.name = "call", .count = -1},
                                {.name = "tuple", .count = -1},
                                {.name = "dtype", .has_value = true},
                                {.name = "recall", .has_value = true},
                                {.name = ":=", .count = 1},
                                {.name = "write", .count = 2, .has_value = true, .details = 6},
                                {.name = "lines", .count = -1, .has_value = true}};
static_assert(std::size(kTokens) == static_cast<std::size_t>(Type::Lines) + 1);

std::int64_t number_of(DType dtype) { return std::bit_cast<std::int64_t>(dtype); }

class Writer {
 public:
  template <class... Words>
  void add(const Words&... words) {
    ((key += ' ', key += to_text(words)), ...);
  }

  void slot(const Recipe::Slot& slot) {
    const Traits traits = slot.traits;
    add(kSlotNames[static_cast<int>(slot.from)], traits.literal ? 1 : 0);
    if (slot.from != From::Constant) return;
    add(kRoleNames[static_cast<int>(traits.role)], traits.torch ? 1 : 0,
        kJaxNames[static_cast<int>(traits.jax)], number_of(slot.dtype), slot.bits[0], slot.bits[1]);
    list(slot.shape);
    list(slot.strides);
    add(slot.bytes.size());
    for (const char byte : slot.bytes) add(int{static_cast<unsigned char>(byte)});
  }

  void token(const Token& token) {
    const TokenRow& row = kTokens[static_cast<int>(token.type)];
    add(row.name);
    if (row.count < 0) add(token.count);
    if (token.type == Type::At) add(token.flags);
    if (token.type == Type::Arithmetic) add(row_of(static_cast<Op>(token.detail)).name);
    if (token.type == Type::Call) add(row_of(token.function()).name);
    if (row.details > 0) add(int{token.detail});
    if (row.has_value) add(token.value);
  }

  void list(const auto& items) {
    add(items.size());
    for (const auto& item : items) add(item);
  }

  std::string key{kFormat};
};

class Reader {
 public:
  explicit Reader(std::string_view key) : rest_(key) {}

  static void expect(bool holds) {
    if (!holds) fail(ErrorKind::Value, "the key of an indexjit operator is damaged");
  }

  std::string_view word() {
    const std::string_view first = rest_.substr(0, rest_.find(' '));
    expect(!first.empty());
    rest_.remove_prefix(std::min(first.size() + 1, rest_.size()));
    return first;
  }

  std::int64_t number(std::int64_t low = INT64_MIN, std::int64_t high = INT64_MAX) {
    const std::string_view digits = word();
    std::int64_t value = 0;
    const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), value);
    expect(problem == std::errc{} && end == digits.end() && value >= low && value <= high);
    return value;
  }
  bool flag() { return number(0, 1) != 0; }
  /// How many items follow. Each takes at least a letter.
  std::size_t length() { return number(0, std::ssize(rest_)); }
  std::size_t section() {
    expect(word() == "|");
    return length();
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

  template <class Enum>
  Enum choice(const auto& names, auto name_of) {
    const auto found = std::ranges::find(names, word(), name_of);
    expect(found != std::end(names));
    return static_cast<Enum>(found - std::begin(names));
  }

  template <class T>
  std::vector<T> list(std::int64_t low, std::int64_t high) {
    std::vector<T> items(length());
    for (T& item : items) item = static_cast<T>(number(low, high));
    return items;
  }

  Recipe::Slot slot() {
    Recipe::Slot slot{.from = choice<From>(kSlotNames, std::identity{})};
    slot.traits.literal = flag();
    if (slot.from != From::Constant) return slot;
    slot.traits.read_only = true;
    slot.traits.role = choice<Role>(kRoleNames, std::identity{});
    slot.traits.torch = flag();
    slot.traits.jax = choice<Jax>(kJaxNames, std::identity{});
    slot.dtype = std::bit_cast<DType>(number());
    slot.bits = {number(), number()};
    slot.shape = list<std::int64_t>(0, INT64_MAX);
    slot.strides = list<std::int64_t>(0, INT64_MAX);
    slot.bytes = list<char>(0, UINT8_MAX);
    expect(slot.shape.size() == slot.strides.size());
    __int128 reach = slot.dtype.size;
    for (std::size_t axis = 0; axis < slot.shape.size() && !slot.bytes.empty(); ++axis) {
      reach += __int128{slot.strides[axis]} * std::max<std::int64_t>(slot.shape[axis] - 1, 0);
      expect(reach <= std::ssize(slot.bytes));
    }
    return slot;
  }

  Token token() {
    const auto type = choice<Type>(kTokens, &TokenRow::name);
    const TokenRow& row = kTokens[static_cast<int>(type)];
    Token token{
        .type = type,
        .count = static_cast<std::uint32_t>(row.count < 0 ? number(0, kMaxTokens) : row.count)};
    if (type == Type::At) token.flags = static_cast<std::uint16_t>(number(0, UINT16_MAX));
    if (type == Type::Arithmetic) {
      const auto op = choice<Op>(operations(), &OpRow::name);
      expect(row_of(op).typing != Typing::Given);  // Only passes make those.
      token = Token::arithmetic(op);
    }
    if (type == Type::Call) {
      token.detail = choice<std::uint8_t>(functions(), &FunctionRow::name);
      expect(token == call_token(token.function()));
    }
    if (row.details > 0) token.detail = static_cast<std::uint8_t>(number(0, row.details - 1));
    if (row.has_value) token.value = number();
    expect(row.count >= 0 || token.count > 0 || type == Type::Tuple);
    return token;
  }

 private:
  std::string_view rest_;
};

/// The fold trusts its tokens to be whole expressions, and to name only what there is.
void check_structure(const Recipe& recipe) {
  const std::int64_t operands =
      recipe.transforms.empty() ? std::ssize(recipe.slots) : recipe.transforms[0].arguments;
  std::int64_t depth = 0;
  std::int64_t definitions = 0;
  for (const Token& token : recipe.postfix) {
    Reader::expect(token.count <= depth);
    depth += 1 - std::int64_t{token.count};
    if (token.type == Type::Operand || token.type == Type::Recall)
      Reader::expect(token.value >= 0 &&
                     token.value < (token.type == Type::Operand ? operands : definitions));
    definitions += token.type == Type::Define ? 1 : 0;
  }
  Reader::expect(depth == (recipe.verb == Verb::Get ? 1 : 2));
}

}  // namespace

std::string key_of(const Recipe& recipe) {
  Writer out;
  out.add(static_cast<int>(recipe.verb), recipe.writing.ordered ? 1 : 0,
          static_cast<int>(recipe.writing.duplicates), recipe.dtype ? number_of(*recipe.dtype) : 0,
          "|");
  out.list(recipe.names);
  out.add("|", recipe.slots.size());
  for (const Recipe::Slot& slot : recipe.slots) out.slot(slot);
  out.add("|", recipe.postfix.size());
  for (const Token& token : recipe.postfix) out.token(token);
  out.add("|", recipe.transforms.size());
  for (const auto& [kind, arguments, wanted] : recipe.transforms) {
    out.add(kTransformNames[static_cast<int>(kind)], arguments);
    out.list(wanted);
  }
  return std::move(out.key);
}

Recipe recipe_from_key(std::string_view key) {
  Reader in(key);
  const std::string_view format = in.word();
  Reader::expect(format.starts_with("indexjit/"));
  if (format != kFormat) {
    fail(ErrorKind::Value, "this program was saved in format ", format,
         ", by a newer indexjit; upgrade to open it");
  }
  Recipe recipe{.verb = static_cast<Verb>(in.number(0, static_cast<int>(Verb::Grad)))};
  recipe.writing.ordered = in.flag();
  recipe.writing.duplicates =
      static_cast<Duplicates>(in.number(0, static_cast<int>(Duplicates::Sorted)));
  if (const std::int64_t dtype = in.number()) recipe.dtype = std::bit_cast<DType>(dtype);
  for (std::size_t left = in.section(); left > 0; --left) recipe.names.emplace_back(in.word());
  for (std::size_t left = in.section(); left > 0; --left) recipe.slots.push_back(in.slot());
  for (std::size_t left = in.section(); left > 0; --left) recipe.postfix.push_back(in.token());
  for (std::size_t left = in.section(); left > 0; --left) {
    const auto kind = in.choice<Transform::Kind>(kTransformNames, std::identity{});
    const auto arguments = static_cast<int>(in.number(0, std::ssize(recipe.slots)));
    recipe.transforms.push_back({kind, arguments, in.list<int>(0, arguments - 1)});
    Reader::expect(!recipe.transforms.back().wanted.empty());
  }
  Reader::expect(in.done());
  check_structure(recipe);
  return recipe;
}

}  // namespace indexjit
