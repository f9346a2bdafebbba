// The Python type `Recipe`, through which the hosts' operators infer, transform and run a call.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

void add_recipes(nb::module_& module);

}  // namespace indexjit::python
