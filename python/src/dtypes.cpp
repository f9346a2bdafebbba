#include "python/src/dtypes.h"

#include <algorithm>
#include <bit>

#include "compiler/frontend/records.h"
#include "compiler/ir/dtype.h"
#include "runtime/api/dlpack_types.h"

namespace indexjit::python {
namespace {

/// The tags of the non-numeric descriptors met so far, and those descriptors by tag.
struct Registry {
  nb::dict dtypes;
  nb::list descriptors;
};

Registry& registry() {
  static auto* const instance = new Registry;  // Outlives the interpreter.
  return *instance;
}

DType register_descriptor(nb::handle descriptor, std::uint32_t size) {
  const nb::object code = interop("dlpack_code")(descriptor);
  if (!code.is_none())
    return from_dlpack({nb::cast<std::uint8_t>(code), static_cast<std::uint8_t>(size * 8), 1});
  const nb::object unit = interop("time_unit")(descriptor);
  if (!unit.is_none()) {
    const auto place = std::ranges::find(kTimeUnits, text_of(unit, "a unit")) - kTimeUnits.begin();
    return time_type(static_cast<int>(place), text_of(descriptor.attr("kind"), "a kind") == "m");
  }
  nb::list& descriptors = registry().descriptors;
  if (descriptors.size() == kHidesFields) {
    fail(ErrorKind::Value, "a process is limited to 16,384 distinct non-numeric dtypes");
  }
  const nb::str name(descriptor);
  DType dtype(Kind::Opaque, size);
  if (!descriptor.attr("names").is_none() &&
      nb::cast<bool>(nb::module_::import_("indexjit._records").attr("hides_fields")(descriptor))) {
    dtype.tag |= kHidesFields;
  }
  dtype.tag |= static_cast<std::uint16_t>(descriptors.size());  // After Python code has run.
  descriptors.append(descriptor);
  name_opaque_type(dtype, std::string(text_of(name, "a dtype's name")));
  return dtype;
}

int type_number(DType dtype) {
  const int width = std::countr_zero(dtype.size);
  switch (dtype.kind) {
    case Kind::Bool: return NPY_BOOL;
    case Kind::Int: return std::array{NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64}[width];
    case Kind::UInt: return std::array{NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64}[width];
    case Kind::Float: return std::array{NPY_HALF, NPY_FLOAT, NPY_DOUBLE}[width - 1];
    case Kind::Complex: return dtype.size == 8 ? NPY_CFLOAT : NPY_CDOUBLE;
    default: return -1;
  }
}

}  // namespace

DType unusual_dtype(PyArray_Descr* descriptor) {
  const nb::handle object(reinterpret_cast<PyObject*>(descriptor));
  if (PyDataType_REFCHK(descriptor)) {
    fail(ErrorKind::Type,
         "arrays of Python objects or of variable-width strings are not supported, but got dtype ",
         nb::str(object).c_str());
  }
  const auto size = static_cast<std::uint32_t>(PyDataType_ELSIZE(descriptor));
  const int number = descriptor->type_num;
  // Not `PyTypeNum_ISNUMBER`, which in NumPy 2.0 to 2.2 accepts the -1 of a new-style dtype.
  if ((number >= NPY_BOOL && number <= NPY_CDOUBLE && number != NPY_LONGDOUBLE) ||
      number == NPY_HALF) {
    const char kind = descriptor->kind;
    DType dtype(kind == 'b'   ? Kind::Bool
                : kind == 'i' ? Kind::Int
                : kind == 'u' ? Kind::UInt
                : kind == 'f' ? Kind::Float
                              : Kind::Complex,
                size);
    dtype.swapped = descriptor->byteorder == '>' && size > 1;
    return dtype;
  }
  nb::dict& dtypes = registry().dtypes;
  const nb::ft_object_guard lock(dtypes);  // Like the GIL, it is let go while Python code waits.
  if (!dtypes.contains(object)) {
    DType dtype = register_descriptor(object, size);
    dtype.swapped = dtype == bf16 && descriptor->byteorder == '>';
    dtypes[object] = std::bit_cast<std::uint64_t>(dtype);
  }
  return std::bit_cast<DType>(nb::cast<std::uint64_t>(dtypes[object]));
}

nb::object descriptor_of(DType dtype) {
  if (is_time(dtype)) return interop("time_dtype")(to_text(dtype).c_str());
  if (dtype.kind == Kind::Opaque && !has_dlpack_code(dtype))
    return registry().descriptors[dtype.tag % kHidesFields];
  const int number = type_number(dtype);
  nb::object descriptor = number < 0
                              ? interop("numpy_dtype")(to_text(native(dtype)).c_str())
                              : own(reinterpret_cast<PyObject*>(PyArray_DescrFromType(number)));
  return dtype.swapped ? descriptor.attr("newbyteorder")(">") : descriptor;
}

nb::object torch_dtype(DType dtype) { return interop("torch_dtype")(to_text(dtype).c_str()); }

DType read_dtype(PyObject* value) {
  const nb::object described = interop("describe_dtype")(nb::handle(value));
  if (PyArray_DescrCheck(described.ptr()))
    return dtype_of_descriptor(reinterpret_cast<PyArray_Descr*>(described.ptr()));
  return from_dlpack({.code = nb::cast<std::uint8_t>(described[0]),
                      .bits = nb::cast<std::uint8_t>(described[1]),
                      .lanes = nb::cast<std::uint16_t>(described[2])});
}

}  // namespace indexjit::python
