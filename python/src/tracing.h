// What PyTorch's operators ask of a plan, while it is traced and when the graph runs.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

/// Adds `infer_result`, `saved_arguments`, `updated_copy` and `gradients`.
void add_tracing(nb::module_& module);

}  // namespace indexjit::python
