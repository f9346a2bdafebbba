// Hands tapes to the package's Python half and runs the ones that it builds; see `_tape.py`.
#pragma once

#include "python/src/support.h"
#include "runtime/request.h"

namespace indexjit::python {

/// The fields of `_tape.Statement` for a request, without its operands.
nb::tuple statement_fields(const Request& request);

/// The number or NumPy array that stands for one of a plan's constants.
nb::object constant_object(const Operand& constant);

/// Adds `run_tape`, `describe_tape` and `infer_tape`.
void add_tapes(nb::module_& module);

}  // namespace indexjit::python
