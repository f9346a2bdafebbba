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

/// Raises `TypeError` for types whose meaning would be lost, such as masked arrays.
inline const Library& library_of(PyObject* object) {
  static constexpr Library kNumPy{Protocol::NumPy};
  return PyArray_CheckExact(object) ? kNumPy : find_library(object);
}

}  // namespace indexjit::python
