// Runs a call that needs a gradient as a node of PyTorch's graph. The compiler works out the
// backward pass; this only keeps what that will need.
#pragma once

#include "python/src/call.h"

namespace indexjit::python {

/// For a call with a tensor that requires a gradient, while gradients are enabled. `written` is the
/// array that it writes in place, `out`, or null.
nb::object run_with_gradient(PythonCall& call, const Request& request, PyObject* written);

/// Adds `GradientNode`.
void add_autograd(nb::module_& module);

}  // namespace indexjit::python
