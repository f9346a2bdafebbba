// Ahead-of-time export and the command line, for the package's Python half.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

void add_export(nb::module_& module);

}  // namespace indexjit::python
