#include "python/src/globals.h"

namespace indexjit::python {

Global::Global(const char* module, const char* name)
    : variables_(nb::module_::import_(module).attr("__dict__")),
      name_(own(PyUnicode_InternFromString(name))) {
  if (PyDict_Contains(variables_.ptr(), name_.ptr()) != 1)
    fail(ErrorKind::Runtime, "this version of ", module, " lacks ", name);
#if PY_VERSION_HEX >= 0x030C0000
  // It is called just before a change, with the dictionary locked. So whoever sees the new count
  // also gets the new value.
  static const int watcher =
      PyDict_AddWatcher([](PyDict_WatchEvent, PyObject*, PyObject*, PyObject*) {
        ++changes;
        return 0;
      });
  watched_ = watcher >= 0 && PyDict_Watch(watcher, variables_.ptr()) == 0;
  PyErr_Clear();
#endif
}

nb::object Global::value() const {
  const nb::ft_object_guard lock(variables_);
  return own(PyObject_GetItem(variables_.ptr(), name_.ptr()));
}

}  // namespace indexjit::python
