#include "python/src/call.h"

#include <cxxabi.h>
#include <unistd.h>

namespace indexjit::python {

namespace {

nb::object torch_rule(const char* name) {
  return nb::module_::import_("indexjit._torch").attr(name);
}

}  // namespace

const Operand* PythonCall::set_out(PyObject* object) {
  if (!is_given(object)) return nullptr;
  if (is_number(object) || library_of(object).protocol == Protocol::None) {
    fail(ErrorKind::Type, "out must be an array, but got ", Py_TYPE(object)->tp_name);
  }
  reader_.read(object, out_);
  out_object_ = object;
  return &out_;
}

nb::object PythonCall::run(const Request& request) {
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad && !request.copy &&
                        request.tape[0].type == Token::Type::Operand;
  PyObject* written = in_place ? objects_[request.tape[0].value] : out_object_;
  if (reader_.saw_gradient()) [[unlikely]]
    torch_rule("refuse_gradient")();
  const bool tensor =
      written != nullptr && (in_place ? operands_[request.tape[0].value] : out_).traits.torch;
  if (tensor) torch_rule("check_writable_tensor")(nb::handle(written));

  with_host([&](Host& host) { execute(request, host); });

  if (tensor) torch_rule("bump_version")(nb::handle(written));
  if (written != nullptr) return nb::borrow(written);
  return result_.wrap != nullptr ? nb::handle(result_.wrap)(result_.array)
                                 : std::move(result_.array);
}

char* PythonCall::allocate_result(const NewArray& array) {
  take_gil();
  const bool foreign = !numpy_result && array.origin >= 0 && array.origin < std::ssize(objects_);
  result_ = allocate_array(array, foreign ? objects_[array.origin] : nullptr);
  return result_.data;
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
