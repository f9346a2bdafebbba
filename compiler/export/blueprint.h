// A plan folded over named extents: all that an exported function does, for any target.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/export/variables.h"
#include "compiler/frontend/parser.h"
#include "compiler/passes/specialise.h"

namespace indexjit::exported {

/// A plan and the types of its arguments.
struct Specification {
  std::string text;
  Rules rules{};
  std::optional<OperandType> fill{};
  Preferences preferences{};
  std::vector<std::string> argument_types{};  ///< One for each parameter, in any order.
};

/// One statement to run. All but the last fill a temporary: a mask's positions, or the values of
/// a write that reads its own destination.
struct Round {
  Folded folded;               ///< With its statement and count simplified.
  int destination;             ///< The slot that it writes, which later rounds read as an operand.
  int length = -1;             ///< The variable that receives the count, if the statement compacts.
  std::vector<int> inputs;     ///< The slots that it loads from while it writes.
  Shape unsimplified_extents;  ///< Whose product, unlike that of joined axes, can be checked.
};

struct Blueprint {
  std::string text;
  Verb verb;
  Rules rules;
  Preferences preferences;
  /// By slot: the parameters, the plan's constants, the fill value, then each round's destination.
  std::vector<OperandType> operands;
  std::vector<std::string> names;
  int parameters;
  std::vector<Constant> constants;
  std::vector<Variable> variables;
  std::vector<Round> rounds;
  /// The scalar parameters that decide sizes, as the bounds of a slice do.
  std::vector<int> sizing_scalars;

  [[nodiscard]] bool has_out() const { return verb == Verb::Get; }
  /// The result, or a statement's destination.
  [[nodiscard]] const OperandType& result() const { return operands.back(); }
  /// The parameter that a statement writes; -1 for an expression.
  [[nodiscard]] int written() const { return has_out() ? -1 : rounds.back().folded.origin; }
  /// The ids of the named extents, in order of first appearance.
  [[nodiscard]] std::vector<int> named_extents() const;
  /// The axes of the result whose extent a mask decides.
  [[nodiscard]] std::vector<int> masked_axes() const;
  /// What a failed check says; the numbers come with it, in fields of their own.
  [[nodiscard]] std::string message_for(const Check& check) const;
};

Blueprint draw_up(const Specification& specification);

inline Int bytes_of(const OperandType& type) { return product(type.shape) * type.dtype.size; }

}  // namespace indexjit::exported
