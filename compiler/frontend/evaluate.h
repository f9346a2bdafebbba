// Runs the tokens of an expression as a stack machine over lazy expressions.
#pragma once

#include "compiler/frontend/folding.h"

namespace indexjit {

/// An expression whose last subscript may have been held back.
struct Evaluated {
  Item item;
  /// The last subscript, if it is a lone mask over the leading axes of `item`. The caller can
  /// often do better than a list of positions; if not, `applied` finishes the job.
  std::optional<Lazy> mask{};

  Item applied(Folding& folding) &&;
};

/// `base`, if given, stands in for the first token.
Evaluated evaluate(Folding& folding, Phrase phrase, std::optional<Lazy> base = {},
                   bool in_index = false);

}  // namespace indexjit
