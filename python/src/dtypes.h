// Element types between NumPy and indexjit.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

DType unusual_dtype(PyArray_Descr* descriptor);

/// Object types are a `TypeError`. Each other non-numeric type gets a tag of its own.
inline DType dtype_of_descriptor(PyArray_Descr* descriptor) {
  static constexpr std::array kPlain{boolean, i8,  u8,  i16, u16, i32, u32,
                                     i64,     u64, i64, u64, f32, f64};
  static_assert(NPY_DOUBLE == 12 && sizeof(long) == 8);
  const auto number = static_cast<std::size_t>(descriptor->type_num);
  if (number < kPlain.size() && descriptor->byteorder != '>') [[likely]]
    return kPlain[number];
  return unusual_dtype(descriptor);
}

/// NumPy's descriptor. For bfloat16 and fp8 this needs the ml_dtypes package.
nb::object descriptor_of(DType dtype);

nb::object torch_dtype(DType dtype);

/// From a `dtype=` argument: anything that NumPy takes, or a PyTorch type.
DType read_dtype(PyObject* value);

}  // namespace indexjit::python
