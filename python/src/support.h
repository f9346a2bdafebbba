// What every file of the binding needs: the C APIs, error translation and argument parsing.
//
// The types on the warm path are written against Python's C API, since a call through nanobind's
// dispatcher would cost as much as a whole small kernel. nanobind serves for everything else.
//
// Python may be built without the GIL, so state that threads share is atomic, or has one of
// nanobind's `ft_` locks. Those compile to nothing where there is a GIL.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL indexjit_numpy_api
#ifndef INDEXJIT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <array>
#include <atomic>
#include <span>
#include <string_view>

#include "compiler/ir/error.h"

namespace indexjit::python {

namespace nb = nanobind;

/// Takes a new reference from the C API, where null means that an exception is set.
inline nb::object own(PyObject* object) {
  if (object == nullptr) [[unlikely]]
    throw nb::python_error();
  return nb::steal(object);
}

/// Sets the Python exception for the C++ one in flight.
void raise_current_exception() noexcept;

/// Runs the body of a C API callback, which returns an `nb::object`.
template <class Body>
[[gnu::always_inline]] inline PyObject* guarded(Body body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {  // Not `...`, which would also catch a thread's forced exit.
    raise_current_exception();
    return nullptr;
  }
}

/// A function of the package's Python half, `indexjit._interop`.
nb::object interop(const char* name);

/// `module.name`, imported at the first use. An import can let go of the GIL, so a guarded static
/// could deadlock; a race here only leaks a reference.
inline nb::handle imported(std::atomic<PyObject*>& kept, const char* module, const char* name) {
  if (kept == nullptr) [[unlikely]]
    kept = nb::object(nb::module_::import_(module).attr(name)).release().ptr();
  return kept.load();
}

std::string_view text_of(nb::handle string, const char* what);

nb::object tuple_of_extents(std::span<const std::int64_t> extents);

/// The arguments of a vectorcall.
struct Arguments {
  PyObject* const* values;
  Py_ssize_t positional;
  PyObject* keywords;  ///< Names of the values after the positional ones, or null.
};

struct Signature {
  const char* function;
  int required;    ///< How many of the first parameters must be given.
  int positional;  ///< How many of the first parameters may be given by position.
};

void match_keywords(const Signature& signature, std::span<const char* const> names,
                    const Arguments& given, std::span<PyObject*> matched);

/// One borrowed value for each name; null for those not given.
template <std::size_t N>
std::array<PyObject*, N> match(const Signature& signature, const char* const (&names)[N],
                               const Arguments& given) {
  std::array<PyObject*, N> matched{};
  if (given.keywords == nullptr && given.positional == 1 && signature.required == 1) [[likely]] {
    matched[0] = given.values[0];
  } else if (given.keywords != nullptr || given.positional != 0 || signature.required != 0) {
    match_keywords(signature, names, given, matched);
  }
  return matched;
}

inline bool is_given(PyObject* value) { return value != nullptr && value != Py_None; }

/// A `METH_FASTCALL | METH_KEYWORDS` entry for `nb::object function(PyObject* self, Arguments)`.
template <auto kFunction>
PyMethodDef method(const char* name, const char* doc) {
  const auto call =
      +[](PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
        return guarded([&] { return kFunction(self, Arguments{values, count, keywords}); });
      };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

/// A read-only attribute from `nb::object function(PyObject* self)`.
template <auto kFunction>
PyGetSetDef attribute(const char* name, const char* doc) {
  return {name, +[](PyObject* self, void*) { return guarded([&] { return kFunction(self); }); },
          nullptr, doc, nullptr};
}

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, const_cast<void*>(reinterpret_cast<const void*>(function))};
}

}  // namespace indexjit::python
