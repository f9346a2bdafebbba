// Lets a reduction keep its totals in its result, where a last stage only changes each by itself,
// as a mean's division does. That halves the memory that the call touches.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// A kernel with lookups may write some elements twice, and a failure is found by evaluating again.
bool is_evaluated_once(const Node& node);

/// Whether the stage at this place makes a result that the buffer of totals could have been, if
/// need be with narrower items.
bool can_keep_in_result(const Pipeline& pipeline, std::size_t at, int totals);
void keep_in_result(Pipeline& pipeline, std::size_t at, int totals);

/// Only for results that are new memory. An export's may overlap its inputs.
Pipeline finish_in_place(Pipeline pipeline);

}  // namespace indexjit
