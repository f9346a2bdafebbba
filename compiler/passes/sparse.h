// Makes gradients sparse: each lists the rows that got any, in ascending order, and holds only
// those.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// `backward` is what `differentiate` gave for `wanted`, with a variable for each stride. A
/// gradient becomes sparse if its argument asks for that, and if it is only ever added to.
Pipeline list_rows(Pipeline backward, std::span<const int> wanted);

}  // namespace indexjit
