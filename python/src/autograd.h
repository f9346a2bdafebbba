// Runs a call that needs a gradient as a node of PyTorch's graph. The compiler works out the
// backward pass; this only keeps what that will need.
#pragma once

#include "python/src/call.h"

namespace indexjit::python {

/// For a call with a tensor that requires a gradient, while gradients are enabled. `written` are
/// the arrays that it writes in place, or `out`.
nb::object run_with_gradient(PythonCall& call, const Request& request,
                             std::span<PyObject* const> written);

/// The operands that require a gradient.
std::vector<int> gradient_operands(const PythonCall& call);

/// Adds `GradientNode`.
void add_autograd(nb::module_& module);

}  // namespace indexjit::python
