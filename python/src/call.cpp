#include "python/src/call.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>

#include "python/src/autograd.h"
#include "python/src/device.h"
#include "python/src/tensors.h"
#include "python/src/tracing.h"

namespace indexjit::python {

[[gnu::hot]] void PythonCall::add_recipe(const Recipe& recipe, const nb::list& arguments) {
  InlineVector<Operand, 8> given;
  for (const nb::handle argument : arguments) reader_.read(argument.ptr(), *given.extend(1));
  recipe.lay_out(given, operands_);
  Py_ssize_t next = 0;
  for (const Recipe::Slot& slot : recipe.slots) {
    const bool constant = slot.from == Recipe::Slot::From::Constant;
    objects_.push_back(constant ? nullptr : PyList_GET_ITEM(arguments.ptr(), next++));
  }
}

const Operand* PythonCall::set_out(PyObject* object) {
  if (!is_given(object)) return nullptr;
  const bool usual = PyArray_CheckExact(object) || last_tensor_library(object) != nullptr;
  if (!usual && (is_number(object) || library_of(object).protocol == Protocol::None)) {
    fail(ErrorKind::Type, "out must be an array, but got ", Py_TYPE(object)->tp_name);
  }
  reader_.read(object, out_);
  out_object_ = object;
  return &out_;
}

[[gnu::hot]] std::int64_t PythonCall::written_slot(const Request& request) {
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad && !request.copy &&
                        request.transforms.empty() &&
                        request.postfix[0].type == Token::Type::Operand;
  return in_place ? request.postfix[0].value : -1;
}

std::vector<int> PythonCall::written_slots(const Request& request) {
  if (const std::int64_t slot = written_slot(request); slot >= 0) return {static_cast<int>(slot)};
  if (!has_lines(request.postfix) || request.copy || !request.transforms.empty()) return {};
  return written_operands(request.postfix);
}

InlineVector<PyObject*, 4> PythonCall::written_by(const Request& request) const {
  InlineVector<PyObject*, 4> written;
  if (out_object_ != nullptr) written.push_back(out_object_);
  for (const int slot : written_slots(request)) written.push_back(objects_[slot]);
  return written;
}

[[gnu::hot]] nb::object PythonCall::run(const Request& request) {
  nb::object result = is_traced()    ? run_traced(*this, request)
                      : has_tensor() ? run_with_tensors(request)
                                     : run_plainly(request);
  if (!has_lines(request.postfix) || !request.transforms.empty()) [[likely]]
    return result;
  const Py_ssize_t last = PyTuple_GET_SIZE(result.ptr());
  const Py_ssize_t expressions = count_expressions(request.postfix);
  const Py_ssize_t first = expressions > 0 ? last - expressions : 0;
  if (last - first == 1 && request.postfix.back().value == 0)
    return nb::borrow(PyTuple_GET_ITEM(result.ptr(), first));
  return own(PyTuple_GetSlice(result.ptr(), first, last));
}

[[gnu::always_inline]] inline nb::object PythonCall::run_with_tensors(const Request& request) {
  // A transform needn't see a write to a tensor that isn't its own.
  const bool watched =
      may_be_watched() || (out_object_ == nullptr && written_slot(request) < 0 && is_transformed());
  return watched ? run_watched(request) : run_joining_graph(request);
}

nb::object PythonCall::run_watched(const Request& request) {
  const nb::object watchers = nb::module_::import_("indexjit.torch._watchers");
  nb::list arrays;
  for (PyObject* object : objects_) {
    if (object != nullptr) arrays.append(nb::handle(object));
  }
  if (out_object_ != nullptr) arrays.append(nb::handle(out_object_));
  // No mode can see what becomes another library's array, as with `Tensor.numpy`.
  const auto gives_tensors = [&] {
    const auto is_tensor = [&](int slot) {
      return slot < 0 || slot >= std::ssize(operands_) || operands_[slot].traits.torch;
    };
    if (out_object_ != nullptr) return out_.traits.torch;
    return !numpy_result && std::ranges::all_of(needs_of(request).origins, is_tensor);
  };
  // A transform must know new tensors as its own, but needn't see a write to one that isn't.
  const bool seen = nb::cast<bool>(watchers.attr("is_in_mode")()) ||
                    (is_transformed() && written_by(request).size() == 0);
  if (nb::cast<bool>(watchers.attr("has_tangent")(arrays)) || (seen && gives_tensors())) {
    return run_traced(*this, request);
  }
  constexpr std::array kVerbs{"get", "set", "add", "multiply", "min", "max", "grad"};
  const char* name = !request.transforms.empty()  ? "backward"
                     : has_lines(request.postfix) ? "lines"
                                                  : kVerbs[static_cast<int>(request.verb)];
  return watchers.attr("profiled")(name,
                                   nb::cpp_function([&] { return run_joining_graph(request); }));
}

[[gnu::hot]] bool PythonCall::needs_graph() const {
  return reader_.saw_gradient() && is_grad_enabled();
}

[[gnu::hot]] nb::object PythonCall::run_joining_graph(const Request& request) {
  if (!needs_graph()) return run_plainly(request);
  if (numpy_result)
    fail(ErrorKind::Runtime,
         "a NumPy array can't carry a gradient: call .get(), or detach() first");
  if (is_transformed() || !suits_one_node(request)) return run_traced(*this, request);
  return run_with_gradient(*this, request, written_by(request));
}

/// Autograd takes a write to a view only from a node with one result, whose first input that is.
/// And a backward pass has an upstream for each copy, which a plan with expressions doesn't give.
bool PythonCall::suits_one_node(const Request& request) const {
  if (!has_lines(request.postfix) || !request.transforms.empty()) return true;
  return std::ranges::none_of(written_operands(request.postfix), [&](int slot) {
    return request.copy ? count_expressions(request.postfix) > 0
                        : operands_[slot].traits.torch && is_tensor_view(objects_[slot]);
  });
}

void PythonCall::refuse_traced() {
  fail(ErrorKind::Type,
       "this needs the elements of an array that is traced or wrapped, and so has none");
}

[[gnu::hot]] bool PythonCall::check_written(PyObject* array, Operand& operand) {
  if (operand.traits.read_only && library_of(array).protocol == Protocol::Convertible) [[unlikely]]
    reader_.read(reader_.keep(interop("own_memory")(nb::handle(array))), operand);
  const Traits traits = operand.traits;
  if (traits.read_only && library_of(array).immutable) [[unlikely]] {
    fail(ErrorKind::Value, library_of(array).jax ? "JAX" : Py_TYPE(array)->tp_name,
         " arrays are immutable and can't be written in place; a write with copy=True returns an "
         "updated copy");
  }
  if (traits.torch) check_writable_tensor(array);
  return traits.torch;
}

[[gnu::hot]] nb::object PythonCall::run_plainly(const Request& request) {
  if (!request.transforms.empty() || has_lines(request.postfix)) [[unlikely]]
    return run_for_tuple(request);
  if (request.verb == Verb::Set && converts_values(request)) [[unlikely]]
    return run_converting(request);
  const std::int64_t slot = written_slot(request);
  PyObject* written = slot >= 0 ? objects_[slot] : out_object_;
  const bool tensor =
      written != nullptr && check_written(written, slot >= 0 ? operands_[slot] : out_);

  with_host([&](Host& host) { execute(request, host); });

  if (tensor) bump_version(written);
  if (written != nullptr) return nb::borrow(written);
  result_buffer_ = -1;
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

nb::object PythonCall::result_in(int buffer) {
  if (buffer < 0) return nb::none();
  if (buffer < std::ssize(objects_)) return nb::borrow(objects_[buffer]);
  if (buffer == result_buffer_) return std::move(result_).finish();
  const auto array =
      std::ranges::find(earlier_results_, buffer, [](const auto& each) { return each.first; });
  return array != earlier_results_.end() ? std::move(array->second).finish()
                                         : nb::borrow(out_object_);
}

nb::object PythonCall::run_for_tuple(const Request& request) {
  InlineVector<PyObject*, 4> tensors;
  for (const int slot : written_slots(request)) {
    if (check_written(objects_[slot], operands_[slot])) tensors.push_back(objects_[slot]);
  }
  if (out_object_ != nullptr && check_written(out_object_, out_)) tensors.push_back(out_object_);
  const Needs needs = needs_of(request);
  with_host([&](Host& host) { execute(request, host); });
  for (PyObject* tensor : tensors) bump_version(tensor);

  nb::object tuple = own(PyTuple_New(std::ssize(needs.results)));
  for (int at = 0; at < std::ssize(needs.results); ++at) {
    nb::object result = result_in(needs.results[at]);
    const auto rows = std::ranges::find(needs.row_lists, at, &std::pair<int, int>::first);
    if (rows != needs.row_lists.end()) {
      const Operand& table = operands_[request.transforms.back().wanted[at]];
      result = nb::module_::import_("indexjit.torch._sparse")
                   .attr("sparse_rows")(result_in(rows->second), result, table.shape[0]);
    }
    PyTuple_SET_ITEM(tuple.ptr(), at, result.release().ptr());
  }
  return tuple;
}

[[gnu::hot]] bool PythonCall::has_tensor() const {
  return (out_object_ != nullptr && out_.traits.torch) ||
         std::ranges::any_of(operands(), [](const Operand& each) { return each.traits.torch; });
}

[[gnu::hot]] char* PythonCall::allocate_result(const NewArray& array) {
  take_gil();
  const bool foreign = !numpy_result && array.origin >= 0 && array.origin < std::ssize(objects_);
  if (result_buffer_ >= 0) [[unlikely]]
    earlier_results_.emplace_back(result_buffer_, std::move(result_));
  PyObject* like = result_like != nullptr || !foreign ? result_like : objects_[array.origin];
  result_ = array.device.type == DeviceType::Cuda
                ? allocate_on_device(array, like, stream(array.device))
                : allocate_array(array, like);
  result_buffer_ = array.buffer;
  return result_.data;
}

void* PythonCall::stream(Device device) {
  if (device_work_) return device_work_->stream();
  take_gil();
  InlineVector<PyObject*, 8> arrays;
  for (std::size_t slot = 0; slot < objects_.size(); ++slot) {
    if (objects_[slot] != nullptr && operands_[slot].device == device)
      arrays.push_back(objects_[slot]);
  }
  if (out_object_ != nullptr && out_.device == device) arrays.push_back(out_object_);
  device_work_ = std::make_unique<DeviceWork>(device, arrays);
  resources = device_work_->resources();
  return device_work_->stream();
}

void PythonCall::finish_device_work(bool failed) {
  resources = nullptr;
  try {
    std::exchange(device_work_, nullptr)->finish(reader_.kept());
  } catch (const Error&) {
    if (!failed) throw;  // Otherwise the call's own error says more.
  }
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
