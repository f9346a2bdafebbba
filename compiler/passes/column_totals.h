// Has a reduction of whole rows keep a total for each column first.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// `sum((x[i] - x[j]) ** 2)` would bring each row's lanes together. Totals by column stay in
/// vectors, and a further stage brings them together once. That reorders a sum, and must come after
/// any derivative, which would share ties in two steps.
Pipeline total_by_columns(Pipeline pipeline);

}  // namespace indexjit
