#include "python/src/call.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>

#include "python/src/tapes.h"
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

nb::object PythonCall::run(const Request& request) {
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad && !request.copy &&
                        request.tape[0].type == Token::Type::Operand;
  PyObject* written = in_place ? objects_[request.tape[0].value] : out_object_;
  if (has_tensor()) {
    refuse_tangents(objects_, out_object_);
    if (reader_.saw_gradient() && is_grad_enabled()) return run_with_gradient(request);
  }
  const Traits traits = written == nullptr ? Traits{}
                        : in_place         ? operands_[request.tape[0].value].traits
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
  return result_.wrap != nullptr ? nb::handle(result_.wrap)(result_.array)
                                 : std::move(result_.array);
}

bool PythonCall::has_tensor() const {
  return (out_object_ != nullptr && out_.traits.torch) ||
         std::ranges::any_of(operands(), [](const Operand& each) { return each.traits.torch; });
}

nb::object PythonCall::run_with_gradient(const Request& request) {
  if (numpy_result) {
    fail(ErrorKind::Runtime,
         "a NumPy array can't carry a gradient: call .get(), or detach() first");
  }
  nb::list objects;
  for (std::size_t slot = 0; slot < objects_.size(); ++slot) {
    objects.append(objects_[slot] != nullptr ? nb::borrow(objects_[slot])
                                             : constant_object(operands_[slot]));
  }
  return nb::module_::import_("indexjit._torch")
      .attr("run_with_gradient")(statement_fields(request), objects,
                                 nb::handle(out_object_ != nullptr ? out_object_ : Py_None));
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
