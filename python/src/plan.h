// The Python type `Plan`.
#pragma once

#include "python/src/call.h"

namespace indexjit::python {

/// Adds `Plan` and `compile`.
void add_plans(nb::module_& module);

/// Adds the plan's operands to `call`. The caller keeps the plan and the arguments alive.
Request bind_plan(nb::handle plan, const nb::tuple& arguments, PythonCall& call);

}  // namespace indexjit::python
