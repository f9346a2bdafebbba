// The keyword arguments that views and plans share. A null argument takes its default.
#pragma once

#include "python/src/support.h"
#include "runtime/call/request.h"

namespace indexjit::python {

bool read_flag(PyObject* value, bool absent);
Rules read_rules(PyObject* mode, PyObject* wrap_negative, PyObject* dialect, PyObject* padding);
Mode read_label_mode(PyObject* mode);
/// Whether `order` lets a result's axes have any order.
bool read_order(PyObject* order);
WriteOptions read_write_options(PyObject* ordered, PyObject* duplicates);
ExplainOptions read_explain_options(PyObject* target, PyObject* stage);
Verb read_verb(PyObject* op);

/// Whether `fill_value` is given and is anything but the integer 0.
bool has_fill(PyObject* fill_value);

}  // namespace indexjit::python
