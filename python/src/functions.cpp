#include "python/src/functions.h"

#include "compiler/frontend/functions.h"
#include "python/src/call.h"
#include "python/src/dtypes.h"
#include "python/src/options.h"

namespace indexjit::python {

PyTypeObject* grouping_type = nullptr;

namespace {

void push_whole(Recorder& recorder, PyObject* number, std::string_view name) {
  if (PyIndex_Check(number) == 0 || PyBool_Check(number))
    fail(ErrorKind::Type, name, " must be an integer, but got ", Py_TYPE(number)->tp_name);
  const Py_ssize_t value = PyNumber_AsSsize_t(number, nullptr);  // Clamps.
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  recorder.recording.postfix.push_back(Token::integer(value));
}

void push_argument(Recorder& recorder, std::string_view parameter, PyObject* value) {
  auto& postfix = recorder.recording.postfix;
  if (value == Py_None) return postfix.push_back(Token::none());
  if (parameter == "dtype") return postfix.push_back(Token::element_type(read_dtype(value)));
  if (parameter == "keepdims")
    return postfix.push_back(Token::integer(read_flag(value, false) ? 1 : 0));
  if (parameter == "mode")
    return postfix.push_back(Token::integer(static_cast<int>(read_label_mode(value))));
  if (parameter == "k") return push_whole(recorder, value, "the exponent of **");
  if (parameter == "by" && Py_TYPE(value) != grouping_type) {
    fail(ErrorKind::Type,
         "by= needs a grouping, such as groups(labels) or segments(offsets), but got ",
         Py_TYPE(value)->tp_name);
  }
  if (parameter != "axis") return recorder.push_value(value);
  if (!PyTuple_Check(value) && !PyList_Check(value)) return push_whole(recorder, value, "axis");
  const nb::tuple axes{nb::handle(value)};
  check_rank(axes.size());
  for (const nb::handle axis : axes) push_whole(recorder, axis.ptr(), "axis");
  postfix.push_back(Token::tuple(axes.size()));
}

nb::object call(PyObject* /*module*/, Arguments arguments) {
  const std::span<PyObject* const> given(arguments.values, arguments.positional);
  if (given.empty()) fail(ErrorKind::Type, "call() needs a function's name");
  return record_call(text_of(given[0], "a function's name"), given.subspan(1));
}

nb::object evaluate(std::span<PyObject* const> values, bool numpy_results) {
  if (values.empty()) return nb::tuple();
  check_lines(values.size());
  Recorder recorder;
  for (PyObject* value : values) recorder.push_value(value);
  recorder.recording.postfix.push_back(Token::lines(values.size(), true));
  PythonCall call;
  call.numpy_result = numpy_results;
  for (const Handle& handle : recorder.recording.operands) call.add(handle.object, handle.literal);
  return call.run({.postfix = recorder.recording.postfix, .operands = call.operands()});
}

nb::object get(PyObject* /*module*/, Arguments arguments) {
  if (arguments.keywords != nullptr) fail(ErrorKind::Type, "get() takes no keyword arguments");
  return evaluate({arguments.values, static_cast<std::size_t>(arguments.positional)}, false);
}

/// The arrays that the grouping keeps once it is prepared; with `on_host`, as NumPy's.
nb::object prepared_parts(nb::handle grouping, bool on_host) {
  std::vector<nb::object> views;
  std::vector<PyObject*> parts;
  PyObject* const argument = grouping.ptr();
  for (const Function part : kPreparedParts)
    parts.push_back(views.emplace_back(record_call(row_of(part).name, {&argument, 1})).ptr());
  return evaluate(parts, on_host);
}

/// Those arrays are ours and never change, as if they were made from lists.
nb::object prepared_view(const nb::tuple& parts) {
  if (parts.size() != kPreparedParts.size())
    fail(ErrorKind::Value, "a prepared grouping has four arrays");
  Recorder recorder;
  for (const nb::handle part : parts) recorder.push_converted(nb::borrow(part));
  recorder.recording.postfix.push_back(call_token(Function::Prepared));
  return recorder.to_view();
}

nb::list operands_of(nb::handle view) {
  if (!is_view(view.ptr())) fail(ErrorKind::Type, "expected a view");
  nb::list operands;
  for (const Handle& handle : recording_of(view.ptr()).operands)
    operands.append(nb::handle(handle.object));
  return operands;
}

}  // namespace

nb::object view_of_grouping(PyObject* grouping) {
  static PyObject* const name = PyUnicode_InternFromString("_view");
  nb::object view = own(PyObject_GetAttr(grouping, name));
  if (!is_view(view.ptr()))
    fail(ErrorKind::Type, "a grouping is made by groups, segments or unique");
  return view;
}

nb::object record_call(std::string_view name, std::span<PyObject* const> arguments) {
  std::optional<Callable> callable;
  for (const Spelling spelling :
       {Spelling::Function, Spelling::Attribute, Spelling::Method, Spelling::Hidden}) {
    if (!callable) callable = find_callable(name, spelling);
  }
  if (!callable || callable->row.names().size() != arguments.size())
    fail(ErrorKind::Type, "there is no function ", name, " of ", arguments.size(), " arguments");
  Recorder recorder;
  int links = 0;
  for (int at = 0; at < std::ssize(arguments); ++at) {
    const char* parameter = callable->row.parameters[at];
    if (at < callable->row.required && arguments[at] == Py_None)
      fail(ErrorKind::Type, name, "() got None for '", parameter, "'");
    push_argument(recorder, parameter, arguments[at]);
    if (is_view(arguments[at])) links = std::max(links, recording_of(arguments[at]).links);
  }
  recorder.recording.end_link(callable->token, links);
  return recorder.to_view();
}

void add_functions(nb::module_& module) {
  static std::array functions{
      method<call>("call", nullptr),
      method<get>(
          "get",
          "get(*views)\n--\n\nEvaluates views together, sharing their work, and gives a tuple."),
      PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("prepared_parts", prepared_parts);
  module.def("prepared_view", prepared_view);
  module.def("operands_of", operands_of);
  module.def("set_grouping_type", [](const nb::type_object& type) {
    grouping_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  });
}

}  // namespace indexjit::python
