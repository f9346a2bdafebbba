#include "python/src/support.h"

#include <algorithm>

namespace indexjit::python {

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    const std::array types{PyExc_IndexError,    PyExc_ValueError,        PyExc_TypeError,
                           PyExc_OverflowError, PyExc_ZeroDivisionError, PyExc_MemoryError,
                           PyExc_RuntimeError};
    PyErr_Format(types[static_cast<int>(error.kind())], "%s", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  }
}

nb::object interop(const char* name) {
  return nb::module_::import_("indexjit._interop").attr(name);
}

std::string_view text_of(nb::handle string, const char* what) {
  if (!PyUnicode_Check(string.ptr())) {
    fail(ErrorKind::Type, what, " must be a str, but got ", Py_TYPE(string.ptr())->tp_name);
  }
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

nb::object tuple_of_extents(std::span<const std::int64_t> extents) {
  nb::object tuple = own(PyTuple_New(std::ssize(extents)));
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    PyTuple_SET_ITEM(tuple.ptr(), axis, own(PyLong_FromLongLong(extents[axis])).release().ptr());
  return tuple;
}

void match_keywords(const Signature& signature, std::span<const char* const> names,
                    const Arguments& given, std::span<PyObject*> matched) {
  const auto complain = [&](const auto&... pieces) {
    fail(ErrorKind::Type, signature.function, "() ", pieces...);
  };
  if (given.positional > signature.positional) {
    complain("takes at most ", signature.positional, " positional arguments, but got ",
             given.positional);
  }
  std::copy_n(given.values, given.positional, matched.begin());
  const Py_ssize_t keywords = given.keywords == nullptr ? 0 : PyTuple_GET_SIZE(given.keywords);
  for (Py_ssize_t at = 0; at < keywords; ++at) {
    const std::string_view keyword = text_of(PyTuple_GET_ITEM(given.keywords, at), "a keyword");
    const auto name = std::ranges::find(names, keyword);
    if (name == names.end()) complain("got an unexpected keyword argument '", keyword, "'");
    PyObject*& value = matched[name - names.begin()];
    if (value != nullptr) complain("got multiple values for argument '", keyword, "'");
    value = given.values[given.positional + at];
  }
  for (int at = 0; at < signature.required; ++at) {
    if (matched[at] == nullptr) complain("is missing the argument '", names[at], "'");
  }
}

}  // namespace indexjit::python
