// The Python type `Plan`.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

/// Adds `Plan` and `compile`.
void add_plans(nb::module_& module);

}  // namespace indexjit::python
