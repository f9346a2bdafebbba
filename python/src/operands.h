// Reads Python's arrays and scalars as operands, without copying their elements.
#pragma once

#include <forward_list>
#include <vector>

#include "python/src/libraries.h"
#include "runtime/call/request.h"
#include "runtime/system/inline_vector.h"

namespace indexjit::python {

/// Holds all that the operands of one call point at. Shapes and strides are copied, since another
/// thread may change an array's while the GIL is released.
class OperandReader {
 public:
  OperandReader() {}  // NOLINT(modernize-use-equals-default): that would zero the storage.
  OperandReader(const OperandReader&) = delete;
  OperandReader& operator=(const OperandReader&) = delete;

  /// `object` must outlive the call.
  void read(PyObject* object, Operand& operand) {
    PyArray_CheckExact(object) ? read_numpy(reinterpret_cast<PyArrayObject*>(object), operand)
                               : read_other(object, operand);
  }
  /// Keeps `object` alive for the call.
  PyObject* keep(nb::object object) { return kept_.emplace_back(std::move(object)).ptr(); }

  [[nodiscard]] std::span<const nb::object> kept() const { return kept_; }

  /// Whether any operand was a tensor that requires a gradient.
  [[nodiscard]] bool saw_gradient() const { return saw_gradient_; }
  /// Whether any operand has no elements to read. Its `Operand` then has only a dtype and traits.
  [[nodiscard]] bool saw_traced() const { return saw_traced_; }

 private:
  std::int64_t* layout(std::size_t rank);
  std::int64_t* further_layout(std::size_t rank);
  void read_numpy(PyArrayObject* array, Operand& operand);
  void read_other(PyObject* object, Operand& operand);
  void read_tensor(PyObject* tensor, const Library& library, Operand& operand);
  bool read_refused_tensor(PyObject* tensor, const Library& library, Operand& operand);
  void read_traced(PyObject* object, Operand& operand);
  void read_capsule(PyObject* object, Operand& operand);
  void read_dlpack(const DLTensor& tensor, Operand& operand);

  std::array<std::int64_t, 64> inline_layouts_;
  std::size_t used_ = 0;
  std::forward_list<Extents> more_layouts_;
  std::vector<nb::object> kept_;
  bool saw_gradient_ = false;
  bool saw_traced_ = false;
};

/// A Python or NumPy number.
bool is_number(PyObject* object);

/// The element type of an array.
DType dtype_of_array(PyObject* array);

/// `value` in a form that `read` takes, as NumPy would convert it to assign it into `array`: lists,
/// and everything to do with non-numeric types, depend on the destination.
nb::object convert_for_assignment(PyObject* value, PyObject* array);

}  // namespace indexjit::python
