// Makes reductions by a prepared grouping's labels take the elements in its sorted order, so that
// their keys come in segments. A device then never sorts for them, in derivatives neither.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// The arguments that hold a prepared grouping.
struct PreparedGrouping {
  int labels, offsets;
  int order;  ///< -1 if the labels are sorted as they are.
};

void arrange_by_groups(Pipeline& pipeline, std::span<const PreparedGrouping> groupings);

}  // namespace indexjit
