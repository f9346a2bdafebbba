// The table of functions: what users can call beside the operators, and with which arguments.
#pragma once

#include <array>
#include <string_view>

#include "compiler/frontend/postfix.h"

namespace indexjit {

/// Those that are a single node, such as `sqrt`, are in the table of operations instead.
enum class Function : std::uint8_t {
  Where,
  Clip,
  Power,
  AsType,
  Int,
  Arange,
  Groups,
  Unique,
  Segments,
  Prepared,
  Prepare,
  Size,
  Counts,
  Offsets,
  Positions,
  Order,
  Keys,
  // What a prepared grouping keeps of another; see `Partition::part`.
  OwnLabels,
  OwnOffsets,
  OwnOrder,
  OwnKeys,
  Sum,
  Mean,
  Var,
  Min,
  Max,
  ArgMin,
  ArgMax,
  LogSumExp,
  Softmax,
};

enum class Family : std::uint8_t {
  Elementwise,  ///< Its arguments are in an index if it is.
  Range,
  Labelled,  ///< Makes a grouping, and takes its first argument as an index.
  Grouping,  ///< Makes one in another way.
  Member,    ///< Of a grouping.
  Reduction,
};

/// How text spells it.
enum class Spelling : std::uint8_t { Function, Method, Attribute, Hidden };

struct FunctionRow {
  Function function{};
  const char* name;
  Family family = Family::Elementwise;
  Spelling spelling = Spelling::Function;
  std::array<const char*, 8> parameters{};  ///< The rest are null.
  int required = 1;                         ///< How many of the first must be given.
  int positional = 1;                       ///< How many of the first may be given by position.

  [[nodiscard]] std::span<const char* const> names() const;
};

/// In the order of `Function`.
std::span<const FunctionRow> functions();
const FunctionRow& row_of(Function function);
Token call_token(Function function);

/// A function or an operation, as front ends need it.
struct Callable {
  FunctionRow row;
  Token token;  ///< It pops one input for each parameter.

  /// The parameter that the next argument is for: by its keyword, or else after `position` others.
  /// Bits of `given` stand for those that are taken. Raises a `TypeError` if there is none.
  [[nodiscard]] int parameter_for(std::string_view keyword, int position, unsigned given) const;
  void require_arguments(unsigned given) const;
};

std::optional<Callable> find_callable(std::string_view name, Spelling spelling);
/// The names of all with that spelling, for a message.
std::string list_callables(Spelling spelling);

/// In the order of the arguments of `Function::Prepared`.
inline constexpr std::array kPreparedParts{Function::OwnOffsets, Function::OwnLabels,
                                           Function::OwnOrder, Function::OwnKeys};

/// Whether the expression's value is a grouping.
bool is_grouping(const Token& root);

}  // namespace indexjit
