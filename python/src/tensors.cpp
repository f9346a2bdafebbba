#include "python/src/tensors.h"

#include <bit>
#include <unordered_map>

#include "python/src/dtypes.h"

namespace indexjit::python {
namespace {

/// From this size on, the memory of freed tensors is reused. Below, malloc mostly does that.
constexpr std::size_t kLargeTensor = std::size_t{4} << 20;

/// Asking so many plain tensors whether they are wrappers costs about as much as one refusal.
constexpr int kQuestionsForOneRefusal = 4000;
/// A race between threads only changes how long they go on asking.
std::atomic<int> questions_left;

nb::object interned(const char* name) { return own(PyUnicode_InternFromString(name)); }

/// A variable of a module.
class Global {
 public:
  Global(const char* module, const char* name)
      : variables_(nb::module_::import_(module).attr("__dict__")), name_(interned(name)) {
    if (value() == nullptr)
      fail(ErrorKind::Runtime, "this version of PyTorch lacks ", module, ".", name);
  }

  [[nodiscard]] PyObject* value() const {
    return PyDict_GetItemWithError(variables_.ptr(), name_.ptr());
  }

 private:
  nb::object variables_, name_;
};

/// PyTorch's own built-in functions, so that no question runs Python code or looks up a name.
struct Torch {
  nb::object core = nb::module_::import_("torch._C");
  nb::object is_grad_enabled = core.attr("is_grad_enabled");
  nb::object is_inference_mode_enabled = core.attr("is_inference_mode_enabled");
  nb::object increment_version = core.attr("_increment_version");
  nb::object base = core.attr("TensorBase");
  nb::object tensor = nb::module_::import_("torch").attr("Tensor");
  nb::object parameter = nb::module_::import_("torch.nn").attr("Parameter");
  nb::object is_neg = base.attr("is_neg");
  nb::object is_conj = base.attr("is_conj");
  nb::object is_inference = base.attr("is_inference");
  nb::object requires_grad = base.attr("requires_grad");
  nb::object dtype = base.attr("dtype");
  nb::object int8 = nb::module_::import_("torch").attr("int8");
  nb::object uint8 = nb::module_::import_("torch").attr("uint8");
  nb::object version = base.attr("_version");
  nb::object count_modes = core.attr("_len_torch_dispatch_stack");
  nb::object is_transformed = core.attr("_are_functorch_transforms_active");
  nb::object is_wrapper = core.attr("_functorch").attr("is_functorch_wrapped_tensor");
  nb::object is_tracing = core.attr("_is_tracing");
  Global dual_level{"torch.autograd.forward_ad", "_current_level"};
  Global in_mode{"torch.utils._python_dispatch", "_is_in_torch_dispatch_mode"};
  Global profiling{"torch.autograd.profiler", "_is_profiler_enabled"};
  /// Inductor's, which takes a fifth of the time of `torch.empty`, and which no transform sees.
  nb::object empty = core.attr("_dynamo").attr("guards").attr("_empty_strided_cpu");
};

/// An import can let go of the GIL, so a guarded static could deadlock; a race only leaks one.
const Torch& torch() {
  static std::atomic<const Torch*> found;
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

nb::handle remembered_dtype(DType dtype) {
  static auto& dtypes = *new std::unordered_map<std::uint64_t, nb::object>;
  static nb::ft_mutex mutex;
  const auto key = std::bit_cast<std::uint64_t>(dtype);
  {
    const nb::ft_lock_guard lock(mutex);
    if (const auto known = dtypes.find(key); known != dtypes.end()) [[likely]]
      return known->second;
  }
  const nb::object type = torch_dtype(dtype);  // Python code, so not under the lock.
  const nb::ft_lock_guard lock(mutex);
  return dtypes.try_emplace(key, type).first->second;
}

}  // namespace

bool is_negated(PyObject* tensor) { return ask(torch().is_neg, tensor); }

bool is_conjugated(PyObject* tensor) { return ask(torch().is_conj, tensor); }

bool requires_gradient(PyObject* tensor) {
  return own(get(torch().requires_grad, tensor)).ptr() == Py_True;
}

void refuse_sub_byte_integers(PyObject* tensor) {
  const nb::object dtype = own(get(torch().dtype, tensor));
  if (!dtype.is(torch().uint8) && !dtype.is(torch().int8)) [[unlikely]]
    interop("refuse_torch_dtype")(dtype);
}

bool is_grad_enabled() { return ask(torch().is_grad_enabled); }

bool may_be_watched() {
  const Torch& names = torch();
  // The flag is for modes that come before dispatch too, but another thread's exit can clear it.
  return names.in_mode.value() != Py_False || names.profiling.value() != Py_False ||
         PyLong_AsLong(names.dual_level.value()) >= 0 || ask(names.is_tracing) ||
         ask(names.is_transformed) ||
         PyLong_AsLong(own(PyObject_CallNoArgs(names.count_modes.ptr())).ptr()) > 0;
}

bool is_transformed() { return ask(torch().is_transformed); }

bool is_known_wrapper(PyObject* tensor) {
  const int left = questions_left.load(std::memory_order_relaxed);
  if (left == 0) [[likely]]
    return false;
  const bool wrapped = ask(torch().is_wrapper, tensor);
  questions_left.store(wrapped ? kQuestionsForOneRefusal : left - 1, std::memory_order_relaxed);
  return wrapped;
}

void expect_wrappers() { questions_left.store(kQuestionsForOneRefusal, std::memory_order_relaxed); }

bool is_plain_tensor(PyObject* object) {
  const nb::handle type = nb::handle(object).type();
  return type.is(torch().tensor) || type.is(torch().parameter);
}

bool is_tensor_view(PyObject* tensor) { return !nb::handle(tensor).attr("_base").is_none(); }

nb::object empty_tensor(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
                        DType dtype, std::size_t bytes) {
  const nb::handle type = remembered_dtype(dtype);
  if (bytes < kLargeTensor)
    return torch().empty(tuple_of_extents(shape), tuple_of_extents(strides), type);
  static std::atomic<PyObject*> allocate;
  return imported(allocate, "indexjit.torch._memory", "allocate")(
      tuple_of_extents(shape), tuple_of_extents(strides), type, bytes);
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
