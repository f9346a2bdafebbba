// A plan folded over named extents: all that an exported function does, for any target.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/export/variables.h"
#include "compiler/frontend/parser.h"
#include "compiler/passes/specialise.h"
#include "compiler/passes/steps.h"

namespace indexjit::exported {

/// A plan and the types of its arguments.
struct Specification {
  std::string text;
  Rules rules{};
  std::optional<OperandType> fill{};
  Preferences preferences{};
  bool copy = false;
  bool for_cpu = true;
  std::vector<std::string> argument_types{};  ///< One for each parameter, in any order.
};

struct Blueprint {
  std::string text;
  Rules rules;
  Preferences preferences;
  /// Its buffers are the parameters, the plan's constants and the fill value, and then its own.
  Pipeline pipeline;
  std::vector<Step> steps;         ///< The pipeline's stages.
  std::vector<std::string> names;  ///< Of the buffers.
  int parameters;
  std::vector<Constant> constants;
  std::vector<Variable> variables;
  /// The scalar parameters that decide sizes, as the bounds of a slice do.
  std::vector<int> sizing_scalars;

  /// The results that the caller gives memory for.
  [[nodiscard]] std::vector<int> outs() const;
  [[nodiscard]] bool writes_to(int parameter) const;
  [[nodiscard]] const OperandType& type_of(int buffer) const {
    return pipeline.buffers[buffer].type;
  }
  /// The shape of a step's destination, with a count that it has yet to find at its limit.
  [[nodiscard]] Shape largest_shape(const Step& step) const;
  /// The ids of the named extents, in order of first appearance.
  [[nodiscard]] std::vector<int> named_extents() const;
  /// The buffers and axes of the results' extents that a mask decides.
  [[nodiscard]] std::vector<std::pair<int, int>> masked_axes() const;
  /// What a failed check says; the numbers come with it, in fields of their own.
  [[nodiscard]] std::string message_for(const Check& check) const;
};

Blueprint draw_up(const Specification& specification);

inline Int bytes_of(const OperandType& type) { return product(type.shape) * type.dtype.size; }

}  // namespace indexjit::exported
