// Records calls of the language's functions. `indexjit._functions` gives each its signature.
#pragma once

#include "python/src/view.h"

namespace indexjit::python {

/// The class `Grouping`, once the package has defined it. Each has its tokens in a view.
extern PyTypeObject* grouping_type;
nb::object view_of_grouping(PyObject* grouping);

/// A view of the call, with one argument for each parameter, or None.
nb::object record_call(std::string_view name, std::span<PyObject* const> arguments);

/// Adds `call`, `get`, and what `Grouping` needs.
void add_functions(nb::module_& module);

}  // namespace indexjit::python
