// Turns Python's subscripts and values into tokens.
#include "python/src/functions.h"
#include "python/src/operands.h"

namespace indexjit::python {

void Recorder::push_converted(nb::object object, PyObject* original) {
  if (object.ptr() == original) return push_value(original);
  recording.push_operand(Handle{made_.emplace_back(std::move(object)).ptr(), true});
}

void Recorder::push_integer(PyObject* number) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  overflow == 0 ? recording.postfix.push_back(Token::integer(value))
                : recording.push_operand(Handle{number, true});
}

[[gnu::hot]] void Recorder::push_value(PyObject* value) {
  if (PyArray_CheckExact(value)) [[likely]]
    return recording.push_operand(Handle{value});
  if (is_view(value)) return recording.push(recording_of(value));
  if (PyLong_CheckExact(value)) return push_integer(value);
  if (Py_TYPE(value) == grouping_type)
    return recording.push(recording_of(made_.emplace_back(view_of_grouping(value)).ptr()));
  if (is_number(value) || PyArray_IsScalar(value, Generic))
    return recording.push_operand(Handle{value, true});
  if (!PyList_CheckExact(value) && library_of(value).protocol != Protocol::None) {
    return recording.push_operand(Handle{value});
  }
  push_converted(interop("convert_values")(nb::handle(value)));
}

[[gnu::hot]] void Recorder::push_slice(PyObject* slice) {
  const auto& [header, start, stop, step] = *reinterpret_cast<PySliceObject*>(slice);
  if (start == Py_None && stop == Py_None && step == Py_None)
    return recording.postfix.push_back(Token::colon());
  for (PyObject* bound : {start, stop, step}) {
    if (bound != Py_None && PyIndex_Check(bound) == 0) {
      fail(ErrorKind::Type, "slice bounds must be integers or None, but got ",
           Py_TYPE(bound)->tp_name);
    }
    const Py_ssize_t value = bound == Py_None ? 0 : PyNumber_AsSsize_t(bound, nullptr);  // Clamps.
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    recording.postfix.push_back(bound == Py_None ? Token::none() : Token::integer(value));
  }
  recording.postfix.push_back(Token::slice());
}

namespace {

/// A list of ints that fit in 64 bits as an array, or else null. This spares the most common list
/// NumPy's search for a dtype.
nb::object integer_list(PyObject* list) {
  const nb::ft_object_guard lock(list);
  const npy_intp length = PyList_GET_SIZE(list);
  nb::object array = own(PyArray_SimpleNew(1, &length, NPY_INT64));
  auto* items =
      static_cast<std::int64_t*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
  for (npy_intp at = 0; at < length; ++at) {
    int overflow = 0;
    if (at >= PyList_GET_SIZE(list) || !PyLong_CheckExact(PyList_GET_ITEM(list, at))) return {};
    items[at] = PyLong_AsLongLongAndOverflow(PyList_GET_ITEM(list, at), &overflow);
    if (overflow != 0) return {};
  }
  return array;
}

}  // namespace

[[gnu::hot]] void Recorder::push_index(PyObject* item) {
  if (PyArray_CheckExact(item) &&
      !PyDataType_REFCHK(PyArray_DESCR(reinterpret_cast<PyArrayObject*>(item)))) [[likely]] {
    return recording.push_operand(Handle{item});
  }
  if (PySlice_Check(item)) return push_slice(item);
  if (item == Py_None) return recording.postfix.push_back(Token::none());
  if (item == Py_Ellipsis) return recording.postfix.push_back(Token::ellipsis());
  if (PyList_CheckExact(item)) {
    if (nb::object array = integer_list(item)) return push_converted(std::move(array));
  } else if (is_view(item) || is_number(item) || Py_TYPE(item) == grouping_type ||
             (!PyArray_CheckExact(item) && !PyBytes_Check(item) &&
              library_of(item).protocol != Protocol::None)) {
    return push_value(item);
  }
  push_converted(interop("convert_index")(nb::handle(item)));
}

[[gnu::hot]] nb::object Recorder::to_view() {
  if (recording.operands.size() > kMaxArrays) [[unlikely]] {
    check_arrays(std::ranges::count(recording.operands, false, &Handle::literal));
  }
  PyObject* view =
      PyObject_Init(reinterpret_cast<PyObject*>(std::exchange(view_, nullptr)), view_type);
  // Arrays and numbers are not the collector's, so a view of only those is in no cycle that it
  // sees.
  bool collected = false;
  for (const Handle& handle : recording.operands) {
    Py_INCREF(handle.object);
    collected = collected || PyType_IS_GC(Py_TYPE(handle.object));
  }
  if (collected) PyObject_GC_Track(view);
  return nb::steal(view);
}

}  // namespace indexjit::python
