// What a call asks PyTorch beyond DLPack, at the least cost to calls that need no gradient.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

/// The lazy bits, which DLPack leaves out.
bool is_negated(PyObject* tensor);
bool is_conjugated(PyObject* tensor);

bool requires_gradient(PyObject* tensor);

/// Whether autograd records operations in this thread.
bool is_grad_enabled();

/// Raises if one of `objects`, some of which may be null, has a forward-mode tangent.
void refuse_tangents(std::span<PyObject* const> objects, PyObject* out);

/// Raises unless PyTorch itself would write to the tensor in this thread's mode.
void check_writable_tensor(PyObject* tensor);

/// Makes a backward pass that saved the tensor's old contents fail.
void bump_version(PyObject* tensor);

}  // namespace indexjit::python
