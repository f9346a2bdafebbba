#include "python/src/operands.h"

#include <cstring>

#include "python/src/dtypes.h"
#include "python/src/tensors.h"
#include "runtime/api/dlpack_types.h"

namespace indexjit::python {
namespace {

void read_integer(PyObject* number, Operand& operand) {
  int overflow = 0;
  __int128 value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow != 0) {
    const nb::object high = nb::handle(number) >> nb::int_(64);
    const std::int64_t upper = PyLong_AsLongLongAndOverflow(high.ptr(), &overflow);
    value = static_cast<__int128>(static_cast<unsigned __int128>(upper) << 64 |
                                  PyLong_AsUnsignedLongLongMask(number));
    value =
        overflow != 0 ? overflow * kHugeInteger : std::clamp(value, -kHugeInteger, kHugeInteger);
  }
  operand.dtype = PyBool_Check(number) ? boolean : i64;
  std::memcpy(operand.bits, &value, sizeof value);
}

void read_python_number(PyObject* number, Operand& operand) {
  operand.traits.role = Role::Weak;
  if (PyLong_Check(number)) return read_integer(number, operand);
  const bool real = PyFloat_Check(number);
  const Py_complex value =
      real ? Py_complex{PyFloat_AS_DOUBLE(number), 0} : PyComplex_AsCComplex(number);
  operand.dtype = real ? f64 : c128;
  std::memcpy(operand.bits, &value, sizeof value);
}

bool is_python_number(PyObject* object) {
  return PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object);
}

Jax jax_width() { return nb::cast<bool>(interop("jax_has_x64")()) ? Jax::Wide : Jax::Narrow; }

}  // namespace

[[gnu::noinline]] std::int64_t* OperandReader::further_layout(std::size_t rank) {
  return more_layouts_.emplace_front(2 * rank).data();
}

inline std::int64_t* OperandReader::layout(std::size_t rank) {
  if (used_ + 2 * rank > inline_layouts_.size()) [[unlikely]]
    return further_layout(rank);
  used_ += 2 * rank;
  return inline_layouts_.data() + used_ - 2 * rank;
}

[[gnu::hot]] void OperandReader::read_numpy(PyArrayObject* array, Operand& operand) {
  const int rank = PyArray_NDIM(array);
  std::int64_t* shape = layout(rank);
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis] = PyArray_DIMS(array)[axis];
    shape[rank + axis] = PyArray_STRIDES(array)[axis];
  }
  operand = {.data = PyArray_BYTES(array),
             .shape = shape,
             .strides = shape + rank,
             .dtype = dtype_of_descriptor(PyArray_DESCR(array)),
             .rank = static_cast<std::uint16_t>(rank)};
  if (!PyArray_ISWRITEABLE(array)) operand.traits.read_only = true;
}

[[gnu::hot]] void OperandReader::read_other(PyObject* object, Operand& operand) {
  operand = {};
  if (const Library* last = last_tensor_library(object)) return read_tensor(object, *last, operand);
  if (PyArray_IsScalar(object, Generic)) {
    read_numpy(reinterpret_cast<PyArrayObject*>(keep(own(PyArray_FromScalar(object, nullptr)))),
               operand);
    operand.traits = Traits{.read_only = true, .literal = true};
    if (operand.dtype.kind == Kind::Opaque) return;
    operand.traits.role = Role::Scalar;
    std::memcpy(operand.bits, operand.data, operand.dtype.size);
    return;
  }
  if (is_python_number(object)) return read_python_number(object, operand);
  const Library& library = library_of(object);
  switch (library.protocol) {
    case Protocol::NumPy: return read_numpy(reinterpret_cast<PyArrayObject*>(object), operand);
    case Protocol::Torch: return read_tensor(object, library, operand);
    case Protocol::Dlpack:
      read_capsule(object, operand);
      operand.traits.read_only = operand.traits.read_only || library.immutable;
      if (library.jax) operand.traits.jax = jax_width();
      return;
    case Protocol::Traced: return read_traced(object, operand);
    case Protocol::Convertible:
      read(keep(interop("view_convertible")(nb::handle(object))), operand);
      operand.traits.read_only = true;  // It may be a copy. A write looks closer.
      return;
    case Protocol::Buffer: return read(keep(interop("view_buffer")(nb::handle(object))), operand);
    case Protocol::None:
      read(keep(interop("convert_argument")(nb::handle(object))), operand);
      operand.traits.read_only = operand.traits.literal = true;
  }
}

[[gnu::hot]] void OperandReader::read_tensor(PyObject* tensor, const Library& library,
                                             Operand& operand) {
  if (is_known_wrapper(tensor)) [[unlikely]]
    return read_traced(tensor, operand);
  DLTensor borrowed;
  if (library.exchange != nullptr &&
      library.exchange->dltensor_from_py_object_no_sync(tensor, &borrowed) == 0 &&
      borrowed.data != nullptr) [[likely]] {
    read_dlpack(borrowed, operand);
  } else if (!read_refused_tensor(tensor, library, operand)) {
    expect_wrappers();
    return read_traced(tensor, operand);
  }
  if (operand.dtype == u8 || operand.dtype == i8) refuse_sub_byte_integers(tensor);
  operand.traits.torch = true;
  operand.traits.negated = is_negated(tensor);
  operand.traits.conjugated = is_complex(operand.dtype) && is_conjugated(tensor);
  if (is_inexact(operand.dtype) || operand.dtype.kind == Kind::Opaque) {
    saw_gradient_ = saw_gradient_ || requires_gradient(tensor);
  }
}

/// False if the tensor has no elements to read.
bool OperandReader::read_refused_tensor(PyObject* tensor, const Library& library,
                                        Operand& operand) {
  PyErr_Clear();
  nb::object plain = interop("plain_tensor")(nb::handle(tensor));
  if (plain.is_none()) return false;
  // A capsule can't be had of a tensor on another GPU than the current one, even an empty one.
  PyObject* own = keep(std::move(plain));
  DLTensor borrowed;
  if (library.exchange != nullptr &&
      library.exchange->dltensor_from_py_object_no_sync(own, &borrowed) == 0) {
    read_dlpack(borrowed, operand);
  } else {
    PyErr_Clear();
    read_capsule(own, operand);
  }
  return true;
}

void OperandReader::read_traced(PyObject* object, Operand& operand) {
  saw_traced_ = true;
  const nb::object type = interop("traced_type")(nb::handle(object));
  operand.dtype = read_dtype(nb::object(type[0]).ptr());
  operand.rank = nb::cast<bool>(type[1]) ? 1 : 0;
  static constexpr std::int64_t kEmpty = 0;
  operand.shape = operand.strides = &kEmpty;
  operand.traits.torch = !library_of(object).jax;
  if (!operand.traits.torch) operand.traits.jax = jax_width();
}

/// The capsule is never consumed, so its own destructor frees the tensor, with the GIL held.
void OperandReader::read_capsule(PyObject* object, Operand& operand) {
  PyObject* capsule = keep(interop("export_capsule")(nb::handle(object)));
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    read_dlpack(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor,
                operand);
    // This older kind of capsule has no flags.
    operand.traits.read_only = library_of(object).immutable ||
                               nb::cast<bool>(interop("says_read_only")(nb::handle(object)));
    return;
  }
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") == 0) {
    fail(ErrorKind::Type, Py_TYPE(object)->tp_name, ".__dlpack__ returned no DLPack capsule");
  }
  const auto& managed =
      *static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    fail(ErrorKind::Type, "DLPack version ", managed.version.major, " is not supported");
  }
  read_dlpack(managed.dl_tensor, operand);
  // A write to a producer's copy would be lost.
  operand.traits.read_only =
      (managed.flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0;
}

[[gnu::hot]] void OperandReader::read_dlpack(const DLTensor& tensor, Operand& operand) {
  check_rank(tensor.ndim);
  operand.dtype = from_dlpack({tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes});
  operand.device = device_from_dlpack(tensor.device.device_type, tensor.device.device_id);
  operand.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  operand.rank = static_cast<std::uint16_t>(tensor.ndim);
  std::int64_t* shape = layout(tensor.ndim);
  std::int64_t elements = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    shape[axis] = tensor.shape[axis];
    shape[tensor.ndim + axis] =
        (tensor.strides != nullptr ? tensor.strides[axis] : elements) * operand.dtype.size;
    elements *= shape[axis];
  }
  if (tensor.data == nullptr && elements != 0)
    fail(ErrorKind::Type, "the array has no memory of its own");
  operand.shape = shape;
  operand.strides = shape + tensor.ndim;
}

bool is_number(PyObject* object) {
  return is_python_number(object) || PyArray_IsScalar(object, Number) ||
         PyArray_IsScalar(object, Bool);
}

[[gnu::hot]] DType dtype_of_array(PyObject* array) {
  if (PyArray_CheckExact(array))
    return dtype_of_descriptor(PyArray_DESCR(reinterpret_cast<PyArrayObject*>(array)));
  OperandReader reader;
  Operand operand;
  reader.read(array, operand);
  return operand.dtype;
}

nb::object convert_for_assignment(PyObject* value, PyObject* array) {
  const DType to = dtype_of_array(array);
  const bool scalar =
      is_python_number(value) || PyArray_IsScalar(value, Generic) || PyBytes_Check(value);
  const bool is_array = !scalar && library_of(value).protocol != Protocol::None;
  if (is_array || (is_number(value) && to.kind != Kind::Opaque)) {
    // Arrays of other libraries are never converted here; folding reports what doesn't fit.
    const DType from = dtype_of_array(PyArray_Check(value) || scalar ? value : array);
    if (from == to || (from.kind != Kind::Opaque && to.kind != Kind::Opaque))
      return nb::borrow(value);
  }
  const bool numpy_has_it = to.kind != Kind::BFloat && !has_dlpack_code(to);
  return interop("convert_value")(nb::handle(value), nb::handle(array),
                                  numpy_has_it ? descriptor_of(to) : nb::none());
}

}  // namespace indexjit::python
