// Runs the tokens of an expression as a stack machine over lazy expressions.
#pragma once

#include "compiler/frontend/lazy.h"

namespace indexjit {

/// An expression whose last subscript may have been held back.
struct Evaluated {
  Item item;
  /// The last subscript, if it is a lone mask over the leading axes of `item`. The caller can
  /// often do better than a list of positions; if not, `applied` finishes the job.
  std::optional<Lazy> mask{};

  Item applied(Folding& folding) &&;
};

/// Evaluates tokens [begin, end). `base`, if given, stands in for the first of them.
Evaluated evaluate(Folding& folding, std::size_t begin, std::size_t end, std::optional<Lazy> base);

}  // namespace indexjit
