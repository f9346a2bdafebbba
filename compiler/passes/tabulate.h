// Works out once for each entry of a table what a stage would work out each time it looks that up.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// The fold turns `exp(x)[i]` into `exp(x[i])`, which is more work where `i` is longer than `x`. A
/// stage in front then stores the function for every value of the lookup. The same serves
/// `x[i] / d[i]`, and the columns of `x[i][:, c]`. Each value keeps its bits. Only stages whose
/// extents are known change.
Pipeline tabulate_functions(Pipeline pipeline);

}  // namespace indexjit
