// The methods and attributes that run or inspect a view.
#include "python/src/call.h"
#include "python/src/dtypes.h"
#include "python/src/functions.h"
#include "python/src/options.h"
#include "python/src/tracing.h"

namespace indexjit::python {
namespace {

[[gnu::always_inline]] inline Request bind(const Recording<Handles>& recording, PythonCall& call) {
  for (const Handle& handle : recording.operands) call.add(handle.object, handle.literal);
  return {.postfix = recording.postfix, .operands = call.operands()};
}

/// The target followed by its values.
[[gnu::always_inline]] inline void record_write(Recorder& recorder, PyObject* view, Verb verb,
                                                PyObject* values) {
  const Recording<Handles>& target = recording_of(view);
  recorder.recording.push(target);
  const bool assigns = verb == Verb::Set && !is_view(values) && Py_TYPE(values) != grouping_type &&
                       target.postfix[0].type == Token::Type::Operand;
  if (!assigns) return recorder.push_value(values);
  recorder.push_converted(
      convert_for_assignment(values, target.operands[target.postfix[0].value].object), values);
}

[[gnu::hot]] nb::object read(PyObject* view, PyObject* out, PyObject* dtype, PyObject* order,
                             bool numpy_result) {
  PythonCall call;
  Request request = bind(recording_of(view), call);
  if (out != nullptr) request.out = call.set_out(out);
  if (is_given(dtype)) request.dtype = read_dtype(dtype);
  if (order != nullptr) request.any_order = read_order(order);
  call.numpy_result = numpy_result;
  return call.run(request);
}

nb::object get(PyObject* self, Arguments arguments) {
  const auto [out, dtype, order] = match({"get", 0, 0}, {"out", "dtype", "order"}, arguments);
  return read(self, out, dtype, order, false);
}

nb::object astype(PyObject* self, Arguments arguments) {
  return record_call("astype", std::array{self, match({"astype", 1, 1}, {"dtype"}, arguments)[0]});
}

nb::object to_numpy(PyObject* self, Arguments arguments) {
  const auto [dtype, copy] = match({"__array__", 0, 2}, {"dtype", "copy"}, arguments);
  if (copy == Py_False) fail(ErrorKind::Value, "a view can't become an array without a copy");
  nb::object array = read(self, nullptr, nullptr, nullptr, true);
  return is_given(dtype) ? array.attr("astype")(nb::handle(dtype), nb::arg("copy") = false) : array;
}

[[gnu::hot]] nb::object write(PyObject* view, Verb verb, PyObject* values, PyObject* copy,
                              PyObject* out, PyObject* ordered, PyObject* duplicates) {
  Recorder recorder;
  record_write(recorder, view, verb, values);
  PythonCall call;
  Request request = bind(recorder.recording, call);
  request.verb = verb;
  if (ordered != nullptr || duplicates != nullptr) {
    const WriteOptions options = read_write_options(ordered, duplicates);
    request.ordered = options.ordered;
    request.duplicates = options.duplicates;
  }
  if (copy != nullptr) request.copy = read_flag(copy, false);
  if (out != nullptr) request.out = call.set_out(out);
  return call.run(request);
}

template <Verb kVerb>
nb::object accumulate(PyObject* self, Arguments arguments) {
  const auto [v, copy, ordered, duplicates] =
      match({kVerb == Verb::Add ? "add" : "multiply", 1, 1}, {"v", "copy", "ordered", "duplicates"},
            arguments);
  return write(self, kVerb, v, copy, nullptr, ordered, duplicates);
}

template <Verb kVerb>
nb::object replace(PyObject* self, Arguments arguments) {
  constexpr const char* kName = kVerb == Verb::Set ? "set" : kVerb == Verb::Min ? "min" : "max";
  const auto [v, copy, duplicates] = match({kName, 1, 1}, {"v", "copy", "duplicates"}, arguments);
  return write(self, kVerb, v, copy, nullptr, nullptr, duplicates);
}

nb::object grad(PyObject* self, Arguments arguments) {
  const auto [upstream, out, ordered, duplicates] =
      match({"grad", 1, 1}, {"upstream", "out", "ordered", "duplicates"}, arguments);
  return write(self, Verb::Grad, upstream, nullptr, out, ordered, duplicates);
}

nb::object explain_view(PyObject* self, Arguments arguments) {
  const auto [op, values, target, stage] =
      match({"explain", 0, 2}, {"op", "values", "target", "stage"}, arguments);
  const Verb verb = read_verb(op);
  const ExplainOptions options = read_explain_options(target, stage);
  const bool has_values = is_given(values);
  if (verb == Verb::Get && has_values) fail(ErrorKind::Type, "a read takes no values");
  Recorder recorder;
  has_values ? record_write(recorder, self, verb, values) : recorder.push_value(self);
  PythonCall call;
  Request request = bind(recorder.recording, call);
  request.verb = verb;
  std::string report;
  call.with_host([&](Host& host) { report = explain(request, host, options, has_values); });
  return nb::str(report.data(), report.size());
}

/// The view's shape, and its dtype if `with_dtype`.
std::pair<nb::object, nb::object> describe_view(PyObject* view, bool count_last, bool with_dtype) {
  PythonCall call;
  const Request request = bind(recording_of(view), call);
  if (call.is_traced()) return describe_traced(call, request);
  Description description;
  call.with_host([&](Host& host) { description = describe(request, host, count_last); });
  nb::object dtype;
  if (with_dtype) {
    dtype = description.origin < 0
                ? descriptor_of(description.dtype)
                : library_dtype(description.dtype, call.object(description.origin));
  }
  return {tuple_of_extents(description.shape), std::move(dtype)};
}

nb::object shape(PyObject* self) { return describe_view(self, true, false).first; }

nb::object ndim(PyObject* self) {
  return nb::int_(nb::len(describe_view(self, false, false).first));
}

nb::object dtype(PyObject* self) { return describe_view(self, false, true).second; }

template <Indexing kHow>
nb::object indexer(PyObject* self) {
  return make_indexer(self, kHow);
}

}  // namespace

nb::object show_view(PyObject* self) {
  nb::object described = nb::steal(guarded([&]() -> nb::object {
    const auto [shape, dtype] = describe_view(self, true, true);
    return nb::str("<indexjit.View shape={} dtype={}>").format(shape, dtype);
  }));
  if (described) return described;
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  const nb::python_error error;
  return nb::str("<indexjit.View that raises {}: {}>")
      .format(error.type().attr("__name__"), error.value());
}

PyMethodDef* view_methods() {
  static std::array methods{
      method<get>(
          "get",
          "get($self, *, out=None, dtype=None, order='C')\n--\n\nThe view's elements, in a new "
          "array or in out. With order='K', a new one has its axes in whichever order is fastest."),
      method<astype>("astype", "astype($self, dtype)\n--\n\nThe view with its elements cast."),
      method<replace<Verb::Set>>(
          "set",
          "set($self, v, *, copy=False, duplicates='auto')\n--\n\n"
          "Writes v through the view and returns the array. The last duplicate wins."),
      method<accumulate<Verb::Add>>(
          "add",
          "add($self, v, *, copy=False, ordered=False, duplicates='auto')\n--\n\n"
          "Adds v through the view and returns the array. Duplicates accumulate."),
      method<accumulate<Verb::Multiply>>(
          "multiply",
          "multiply($self, v, *, copy=False, ordered=False, duplicates='auto')\n--\n\n"
          "Multiplies by v through the view and returns the array."),
      method<replace<Verb::Min>>(
          "min",
          "min($self, v, *, copy=False, duplicates='auto')\n--\n\n"
          "Lowers the elements to v where it is less, and returns the array."),
      method<replace<Verb::Max>>(
          "max",
          "max($self, v, *, copy=False, duplicates='auto')\n--\n\n"
          "Raises the elements to v where it is greater, and returns the array."),
      method<grad>("grad",
                   "grad($self, upstream, *, out=None, ordered=False, duplicates='auto')\n--\n\n"
                   "The backward pass of get: zeros of the array's shape, with upstream added "
                   "through the view."),
      method<explain_view>(
          "explain",
          "explain($self, op='get', values=None, *, target=None, stage='plan')\n--\n\n"
          "What op would do, as text. stage is 'plan', 'source' or 'asm'."),
      method<permute_view>("permute",
                           "permute($self, *axes)\n--\n\nThe view with its axes reordered."),
      method<to_numpy>("__array__", nullptr),
      PyMethodDef{}};
  return methods.data();
}

PyGetSetDef* view_attributes() {
  static std::array attributes{
      attribute<shape>("shape", "The result's shape. Runs what that depends on, such as a mask."),
      attribute<ndim>("ndim", "The result's number of axes."),
      attribute<dtype>("dtype", "The result's element type."),
      attribute<transpose_view>("T", "The view with its axes reversed."),
      attribute<indexer<Indexing::Outer>>("oindex",
                                          "Outer indexing: each index array acts on its own axis."),
      attribute<indexer<Indexing::Vectorised>>(
          "vindex", "Vectorised indexing: the index arrays' axes come first."),
      PyGetSetDef{}};
  return attributes.data();
}

}  // namespace indexjit::python
