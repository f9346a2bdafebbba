// Allocates results in the library of the array that they came from.
#pragma once

#include "python/src/libraries.h"
#include "runtime/call/request.h"

namespace indexjit::python {

struct Allocated {
  nb::object array;
  char* data = nullptr;
  /// If not null, `array` is a DLPack capsule that this turns into the library's own array, once
  /// the elements are in place.
  PyObject* wrap = nullptr;
  PyObject* like = nullptr;

  nb::object finish() && {
    return wrap != nullptr ? nb::handle(wrap)(array, nb::handle(like)) : std::move(array);
  }
};

/// On the CPU. `like` is the array that decides the library, or null for NumPy.
Allocated allocate_array(const NewArray& array, PyObject* like);

/// Takes over `managed`, also on failure.
nb::object capsule_of(DLManagedTensor* managed);

/// The element type as `like`'s library spells it.
nb::object library_dtype(DType dtype, PyObject* like);

/// Makes all host memory obey NumPy's switch for huge pages, as that is now.
void follow_numpy_huge_pages();

/// Writes the strides as DLPack counts them, one for each axis.
void element_strides(const NewArray& array, std::int64_t* strides);

}  // namespace indexjit::python
