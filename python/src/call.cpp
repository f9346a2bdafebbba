#include "python/src/call.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>

#include "python/src/autograd.h"
#include "python/src/tensors.h"

namespace indexjit::python {

const Operand* PythonCall::set_out(PyObject* object) {
  if (!is_given(object)) return nullptr;
  if (is_number(object) || library_of(object).protocol == Protocol::None) {
    fail(ErrorKind::Type, "out must be an array, but got ", Py_TYPE(object)->tp_name);
  }
  reader_.read(object, out_);
  out_object_ = object;
  return &out_;
}

std::int64_t PythonCall::written_slot(const Request& request) {
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad && !request.copy &&
                        request.derivatives.empty() &&
                        request.postfix[0].type == Token::Type::Operand;
  return in_place ? request.postfix[0].value : -1;
}

nb::object PythonCall::run(const Request& request) {
  if (!has_tensor()) return run_plainly(request);
  refuse_tangents(objects_, out_object_);
  if (!reader_.saw_gradient() || !is_grad_enabled()) return run_plainly(request);
  if (numpy_result) {
    fail(ErrorKind::Runtime,
         "a NumPy array can't carry a gradient: call .get(), or detach() first");
  }
  const std::int64_t slot = written_slot(request);
  return run_with_gradient(*this, request, slot >= 0 ? objects_[slot] : out_object_);
}

nb::object PythonCall::run_plainly(const Request& request) {
  if (!request.derivatives.empty()) [[unlikely]]
    return run_derivative(request);
  if (request.verb == Verb::Set && converts_values(request)) [[unlikely]]
    return run_converting(request);
  const std::int64_t slot = written_slot(request);
  PyObject* written = slot >= 0 ? objects_[slot] : out_object_;
  const Traits traits = written == nullptr ? Traits{}
                        : slot >= 0        ? operands_[slot].traits
                                           : out_.traits;
  if (traits.read_only && library_of(written).immutable) [[unlikely]] {
    fail(ErrorKind::Value,
         "JAX arrays are immutable and can't be written in place; a view's write with copy=True "
         "returns an updated copy");
  }
  const bool tensor = traits.torch;
  if (tensor) check_writable_tensor(written);

  with_host([&](Host& host) { execute(request, host); });

  if (tensor) bump_version(written);
  if (written != nullptr) return nb::borrow(written);
  return std::move(result_).finish();
}

/// Whether the values of a `set` come from a NumPy array of another type than the destination's,
/// and one of the two is not numeric. Only NumPy knows such casts.
bool PythonCall::converts_values(const Request& request) const {
  const auto is_opaque = [](const Operand& each) { return each.dtype.kind == Kind::Opaque; };
  if (std::ranges::none_of(operands(), is_opaque)) return false;
  const Token& target = request.postfix[0];
  const Token& source = request.postfix[expression_start(request.postfix, request.postfix.size())];
  if (target.type != Token::Type::Operand || source.type != Token::Type::Operand) return false;
  const Operand& to = operands_[target.value];
  const Operand& from = operands_[source.value];
  const auto is_numpy = [](PyObject* object) { return object != nullptr && PyArray_Check(object); };
  return (is_opaque(to) || is_opaque(from)) && to.dtype != from.dtype &&
         is_numpy(objects_[target.value]) && is_numpy(objects_[source.value]);
}

/// Reads the values, and has them converted as an array of them would be.
nb::object PythonCall::run_converting(const Request& request) {
  const std::size_t split = expression_start(request.postfix, request.postfix.size());
  const nb::object values = run_plainly(
      {.postfix = request.postfix.subspan(split), .operands = operands(), .names = request.names});
  PyObject* destination = objects_[request.postfix[0].value];
  add(interop("convert_value")(values, nb::handle(destination), nb::none()), true);
  Postfix postfix(request.postfix.begin(),
                  request.postfix.begin() + static_cast<std::ptrdiff_t>(split));
  postfix.push_back(Token::operand(operands_.size() - 1));
  Request converted = request;
  converted.postfix = postfix;
  converted.identity = 0;
  converted.operands = operands();
  return run_plainly(converted);
}

nb::object PythonCall::run_derivative(const Request& request) {
  std::vector<std::pair<int, Allocated>> created;
  gradients_ = &created;
  with_host([&](Host& host) { execute(request, host); });
  const std::vector<int> results = needs_of(request).results;
  nb::object tuple = own(PyTuple_New(std::ssize(results)));
  for (std::size_t at = 0; at < results.size(); ++at) {
    const auto array =
        std::ranges::find(created, results[at], [](const auto& each) { return each.first; });
    nb::object gradient = array != created.end() ? std::move(array->second).finish()
                          : results[at] < 0      ? nb::none()
                                                 : nb::borrow(objects_[results[at]]);
    PyTuple_SET_ITEM(tuple.ptr(), at, gradient.release().ptr());
  }
  return tuple;
}

bool PythonCall::has_tensor() const {
  return (out_object_ != nullptr && out_.traits.torch) ||
         std::ranges::any_of(operands(), [](const Operand& each) { return each.traits.torch; });
}

char* PythonCall::allocate_result(const NewArray& array) {
  take_gil();
  const bool foreign = !numpy_result && array.origin >= 0 && array.origin < std::ssize(objects_);
  result_ = allocate_array(array, foreign ? objects_[array.origin] : nullptr);
  if (gradients_ == nullptr) [[likely]]
    return result_.data;
  return gradients_->emplace_back(array.buffer, std::move(result_)).second.data;
}

void* PythonCall::stream(Device device) {
  take_gil();
  return current_stream(objects_, operands_, device);
}

void PythonCall::will_take_long() {
  if (released_ == nullptr) released_ = PyEval_SaveThread();
}

void PythonCall::restore_thread() {
  try {
    PyEval_RestoreThread(std::exchange(released_, nullptr));
  } catch (abi::__forced_unwind&) {
    // The interpreter is exiting, and ends this daemon thread. Unwinding would release Python
    // objects without the GIL, so the thread waits for the process to end instead.
    for (;;) pause();
  }
}

}  // namespace indexjit::python
