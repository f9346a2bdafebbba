// Parses a plan's text into tokens. Nothing in the text is ever evaluated as code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/fold.h"

namespace indexjit {

/// A number that doesn't fit a token, or a list.
struct Constant {
  OperandType type;
  std::vector<char> bytes{};  ///< A list's elements.
};

/// The operands are the parameters, then the constants, then the fill value if there is one.
struct Parsed {
  Postfix postfix;
  Verb verb = Verb::Get;
  std::vector<std::string> parameters;
  std::vector<Constant> constants;
  /// For each `=` whose whole value is a parameter: that, and the one written to.
  std::vector<std::pair<int, int>> assignments{};

  /// The parameters that it writes to, in order of first write.
  [[nodiscard]] std::vector<int> written() const;
  /// How many expressions it gives, beside what it writes.
  [[nodiscard]] int expressions() const;
};

/// Bad text is a `ValueError` that points at the mistake.
/// `sparse` names the parameters whose gradients are to be sparse.
Parsed parse(std::string_view text, Rules rules, bool has_fill,
             std::span<const std::string> sparse = {});

}  // namespace indexjit
