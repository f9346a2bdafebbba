#include "python/src/tensors.h"

namespace indexjit::python {
namespace {

/// PyTorch's own built-in functions, so that no question runs Python code or looks up a name.
struct Torch {
  nb::object core = nb::module_::import_("torch._C");
  nb::object is_grad_enabled = core.attr("is_grad_enabled");
  nb::object is_inference_mode_enabled = core.attr("is_inference_mode_enabled");
  nb::object increment_version = core.attr("_increment_version");
  nb::object base = core.attr("TensorBase");
  nb::object is_neg = base.attr("is_neg");
  nb::object is_conj = base.attr("is_conj");
  nb::object is_inference = base.attr("is_inference");
  nb::object requires_grad = base.attr("requires_grad");
  nb::object version = base.attr("_version");
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad").attr("__dict__");
  nb::object level = own(PyUnicode_InternFromString("_current_level"));
};

/// An import can let go of the GIL, so a guarded static could deadlock; a race only leaks one.
const Torch& torch() {
  static const Torch* found = nullptr;
  if (found == nullptr) [[unlikely]]
    found = new Torch;
  return *found;
}

bool ask(const nb::object& function) {
  return own(PyObject_CallNoArgs(function.ptr())).ptr() == Py_True;
}

bool ask(const nb::object& method, PyObject* tensor) {
  return own(PyObject_Vectorcall(method.ptr(), &tensor, 1, nullptr)).ptr() == Py_True;
}

/// A new reference, or null with an exception set.
PyObject* get(const nb::object& attribute, PyObject* tensor) {
  return Py_TYPE(attribute.ptr())->tp_descr_get(attribute.ptr(), tensor, nullptr);
}

}  // namespace

bool is_negated(PyObject* tensor) { return ask(torch().is_neg, tensor); }

bool is_conjugated(PyObject* tensor) { return ask(torch().is_conj, tensor); }

bool requires_gradient(PyObject* tensor) {
  return own(get(torch().requires_grad, tensor)).ptr() == Py_True;
}

bool is_grad_enabled() { return ask(torch().is_grad_enabled); }

void refuse_tangents(std::span<PyObject* const> objects, PyObject* out) {
  PyObject* level = PyDict_GetItemWithError(torch().forward_ad.ptr(), torch().level.ptr());
  if (level != nullptr && PyLong_AsLong(level) < 0) [[likely]]
    return;
  const nb::object refuse = nb::module_::import_("indexjit.torch._autograd").attr("refuse_tangent");
  for (PyObject* object : objects) {
    if (object != nullptr) refuse(nb::handle(object));
  }
  if (out != nullptr) refuse(nb::handle(out));
}

void check_writable_tensor(PyObject* tensor) {
  if (ask(torch().is_inference_mode_enabled)) return;
  // Only an inference tensor has no version, and asking for it costs less than `is_inference`.
  if (nb::steal(get(torch().version, tensor))) [[likely]]
    return;
  PyErr_Clear();
  if (ask(torch().is_inference, tensor)) {
    fail(ErrorKind::Runtime, "an inference tensor can be written in place only in inference mode");
  }
}

void bump_version(PyObject* tensor) {
  own(PyObject_CallOneArg(torch().increment_version.ptr(), own(PyTuple_Pack(1, tensor)).ptr()));
}

}  // namespace indexjit::python
