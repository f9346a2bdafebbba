// Calls another extension's built-in functions and methods straight at their C code. Python's own
// way there would take half as long again.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

/// Anything that can be called. One that isn't of a form known here takes Python's way.
class Builtin {
 public:
  explicit Builtin(nb::object callable) : callable_(std::move(callable)) {
    PyObject* object = callable_.ptr();
    if (PyCFunction_CheckExact(object)) {
      code_ = PyCFunction_GET_FUNCTION(object);
      self_ = PyCFunction_GET_SELF(object);
      flags_ = PyCFunction_GET_FLAGS(object);
    } else if (Py_IS_TYPE(object, &PyMethodDescr_Type)) {
      const PyMethodDef& definition = *reinterpret_cast<PyMethodDescrObject*>(object)->d_method;
      if (definition.ml_flags == METH_NOARGS) method_ = definition.ml_meth;
    }
  }

  [[nodiscard]] nb::object call() const {
    if (flags_ == METH_NOARGS) return own(code_(self_, nullptr));
    if (flags_ != (METH_FASTCALL | METH_KEYWORDS)) return own(PyObject_CallNoArgs(callable_.ptr()));
    using Fast = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);
    const auto fast = reinterpret_cast<Fast>(reinterpret_cast<void (*)()>(code_));
    return own(fast(self_, nullptr, 0, nullptr));
  }

  [[nodiscard]] nb::object call(PyObject* argument) const {
    // A proxy can pass for an instance with `isinstance`.
    const bool direct =
        method_ != nullptr && (Py_TYPE(argument)->tp_base == PyDescr_TYPE(callable_.ptr()) ||
                               PyObject_TypeCheck(argument, PyDescr_TYPE(callable_.ptr())));
    return own(direct ? method_(argument, nullptr)
                      : PyObject_CallOneArg(callable_.ptr(), argument));
  }

  [[nodiscard]] nb::object apply(const nb::object& tuple) const {
    return own(flags_ == METH_VARARGS ? code_(self_, tuple.ptr())
                                      : PyObject_Call(callable_.ptr(), tuple.ptr(), nullptr));
  }

  [[nodiscard]] bool ask(auto... argument) const { return call(argument...).ptr() == Py_True; }

 private:
  nb::object callable_;
  PyCFunction code_ = nullptr, method_ = nullptr;
  PyObject* self_ = nullptr;
  int flags_ = 0;
};

}  // namespace indexjit::python
