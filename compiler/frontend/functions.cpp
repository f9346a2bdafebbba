#include "compiler/frontend/functions.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

constexpr FunctionRow member(Function function, const char* name,
                             Spelling spelling = Spelling::Attribute) {
  return {.function = function,
          .name = name,
          .family = Family::Member,
          .spelling = spelling,
          .parameters = {"g"}};
}

/// The first five parameters are the same for all, and `softmax` has only four.
constexpr FunctionRow reduction(Function function, const char* name, const char* extra = nullptr) {
  return {.function = function,
          .name = name,
          .family = Family::Reduction,
          .parameters = {"v", "axis", "by", "where", "keepdims", "empty", extra},
          .positional = 2};
}

// clang-format off
constexpr FunctionRow kFunctions[] = {
    {.function = Function::Where, .name = "where", .parameters = {"condition", "x", "y"},
     .required = 3, .positional = 3},
    {.function = Function::Clip, .name = "clip", .parameters = {"x", "min", "max"}, .positional = 3},
    {.function = Function::Power, .name = "power", .spelling = Spelling::Hidden,
     .parameters = {"x", "k"}, .required = 2, .positional = 2},
    {.function = Function::AsType, .name = "astype", .spelling = Spelling::Method,
     .parameters = {"x", "dtype"}, .required = 2, .positional = 2},
    {.function = Function::Int, .name = "int", .parameters = {"x"}},
    {.function = Function::Arange, .name = "arange", .family = Family::Range, .parameters = {"n"}},
    {.function = Function::Groups, .name = "groups", .family = Family::Labelled,
     .parameters = {"labels", "size", "mode"}, .positional = 2},
    {.function = Function::Unique, .name = "unique", .family = Family::Labelled,
     .parameters = {"labels"}},
    {.function = Function::Segments, .name = "segments", .family = Family::Grouping,
     .parameters = {"offsets", "lengths", "total"}, .required = 0},
    {.function = Function::Prepared, .name = "prepared", .family = Family::Grouping,
     .spelling = Spelling::Hidden, .parameters = {"offsets", "labels", "order", "keys"},
     .required = 4, .positional = 4},
    {.function = Function::Prepare, .name = "prepare", .family = Family::Grouping,
     .spelling = Spelling::Method, .parameters = {"g"}},
    member(Function::Size, "size"),
    member(Function::Counts, "counts"),
    member(Function::Offsets, "offsets"),
    member(Function::Positions, "positions"),
    member(Function::Order, "order"),
    member(Function::Keys, "keys"),
    member(Function::OwnLabels, "own_labels", Spelling::Hidden),
    member(Function::OwnOffsets, "own_offsets", Spelling::Hidden),
    member(Function::OwnOrder, "own_order", Spelling::Hidden),
    member(Function::OwnKeys, "own_keys", Spelling::Hidden),
    reduction(Function::Sum, "sum", "dtype"),
    reduction(Function::Mean, "mean", "dtype"),
    reduction(Function::Var, "var", "correction"),
    reduction(Function::Min, "min"),
    reduction(Function::Max, "max"),
    reduction(Function::ArgMin, "argmin"),
    reduction(Function::ArgMax, "argmax"),
    reduction(Function::LogSumExp, "logsumexp"),
    {.function = Function::Softmax, .name = "softmax", .family = Family::Reduction,
     .parameters = {"v", "axis", "by", "where"}, .positional = 2},
};
// clang-format on
static_assert(is_indexed_by(kFunctions, &FunctionRow::function));

}  // namespace

std::span<const char* const> FunctionRow::names() const {
  return {parameters.begin(), std::ranges::find(parameters, nullptr)};
}

std::span<const FunctionRow> functions() { return kFunctions; }

const FunctionRow& row_of(Function function) {
  return kFunctions[static_cast<std::size_t>(function)];
}

Token call_token(Function function) {
  return {.type = Token::Type::Call,
          .detail = static_cast<std::uint8_t>(function),
          .count = static_cast<std::uint32_t>(row_of(function).names().size())};
}

int Callable::parameter_for(std::string_view keyword, int position, unsigned given) const {
  const std::span<const char* const> names = row.names();
  if (keyword.empty() && position >= row.positional) {
    const int own = row.positional - (row.spelling == Spelling::Method ? 1 : 0);
    fail(ErrorKind::Type, row.name, "() takes at most ", own, own == 1 ? " argument" : " arguments",
         " by position");
  }
  const int place = keyword.empty()
                        ? position
                        : static_cast<int>(std::ranges::find(names, keyword) - names.begin());
  if (place == std::ssize(names)) {
    fail(ErrorKind::Type, row.name, "() has no argument '", keyword, "'; it has ",
         with_commas(names));
  }
  if ((given >> place & 1) != 0)
    fail(ErrorKind::Type, row.name, "() got two values for '", names[place], "'");
  return place;
}

void Callable::require_arguments(unsigned given) const {
  const int missing = std::countr_one(given);
  if (missing < row.required)
    fail(ErrorKind::Type, row.name, "() needs the argument '", row.parameters[missing], "'");
}

std::optional<Callable> find_callable(std::string_view name, Spelling spelling) {
  for (const FunctionRow& row : kFunctions) {
    if (row.name == name && row.spelling == spelling)
      return Callable{row, call_token(row.function)};
  }
  const OpRow* row = spelling == Spelling::Function ? find_operation(name) : nullptr;
  if (row == nullptr) return std::nullopt;
  return Callable{{.name = row->name,
                   .parameters = {"x", row->inputs == 2 ? "y" : nullptr},
                   .required = row->inputs,
                   .positional = row->inputs},
                  Token::arithmetic(row->op)};
}

std::string list_callables(Spelling spelling) {
  std::vector<const char*> names;
  const auto add = [&](const char* name) {
    if (find_callable(name, spelling)) names.push_back(name);
  };
  for (const OpRow& row : operations()) add(row.name);
  for (const FunctionRow& row : kFunctions) add(row.name);
  return with_commas(names);
}

bool is_grouping(const Token& root) {
  if (root.type != Token::Type::Call) return false;
  const Family family = row_of(root.function()).family;
  return family == Family::Labelled || family == Family::Grouping;
}

}  // namespace indexjit
