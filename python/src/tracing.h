// Hands a call to its host's operator, as a recipe and its arrays, so that the host's transforms
// and tracers see it. The operator comes back through recipes.cpp, or through xla.cpp.
#pragma once

#include "python/src/call.h"

namespace indexjit::python {

/// Gives what `PythonCall::run_plainly` would.
nb::object run_traced(const PythonCall& call, const Request& request);

/// The shape and the dtype of a read's result.
std::pair<nb::object, nb::object> describe_traced(const PythonCall& call, const Request& request);

}  // namespace indexjit::python
