// What is known about each type of array, found once per type.
#pragma once

#include <dlpack/dlpack.h>

#include "python/src/support.h"

namespace indexjit::python {

/// Mirrors `Protocol` in `_interop.py`.
enum class Protocol : std::uint8_t {
  None,
  NumPy,
  Torch,
  Dlpack,
  Buffer,
  Convertible,  ///< It has `__array__`.
  Traced,       ///< A tracer's stand-in, or a subclass that handles PyTorch's operators itself.
};

struct Library {
  Protocol protocol = Protocol::None;
  bool immutable = false;
  bool jax = false;
  const DLPackExchangeAPI* exchange = nullptr;  ///< PyTorch's, from 2.10 on.
  /// Makes an array from a DLPack capsule and one that it is to be like; null if results are
  /// NumPy's.
  PyObject* wrap = nullptr;
  bool has_streams = false;      ///< It has a current CUDA stream and an allocator, as CuPy does.
  PyTypeObject* type = nullptr;  ///< The one that all this was found for.
};

const Library& find_library(PyObject* object);

/// That of the last tensor found. Known libraries and their types are never freed.
inline std::atomic<const Library*> last_tensor;

/// Spares a tensor the searches through its base classes. Null for any other object, and now and
/// then for a tensor.
inline const Library* last_tensor_library(PyObject* object) {
  const Library* last = last_tensor.load(std::memory_order_acquire);
  return last != nullptr && last->type == Py_TYPE(object) ? last : nullptr;
}

/// Raises `TypeError` for types whose meaning would be lost, such as masked arrays.
inline const Library& library_of(PyObject* object) {
  static constexpr Library kNumPy{Protocol::NumPy};
  if (PyArray_CheckExact(object)) return kNumPy;
  if (const Library* last = last_tensor_library(object)) return *last;
  const Library& library = find_library(object);
  if (library.protocol == Protocol::Torch) last_tensor.store(&library, std::memory_order_release);
  return library;
}

}  // namespace indexjit::python
