// Adds the stages that find the distinct values among labels, for `unique`.
#pragma once

#include "compiler/frontend/joint.h"

namespace indexjit {

struct Distinct {
  Lazy keys;    ///< The distinct values, in ascending order.
  int numbers;  ///< A buffer with each label's place among the keys, or -1 if it isn't present.
  /// As in `Partition`. They are -1 unless all the labels had to be sorted anyway.
  int offsets = -1, order = -1;
};

Distinct find_distinct(Folding& folding, Lazy labels);

}  // namespace indexjit
