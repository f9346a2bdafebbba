// Checks the arrays that C++ and C callers describe, and allocates their results.
#include <bit>

#include "runtime/api/dlpack_types.h"
#include "runtime/api/internals.h"
#include "runtime/cuda/device.h"
#include "runtime/system/memory.h"

namespace indexjit {
namespace {

void check_dtype(DType dtype) {
  const bool word = std::has_single_bit(dtype.size) && dtype.size <= 8;
  const DType plain(dtype.kind, dtype.size);
  const bool known = (is_integer(dtype) && word) ||
                     (dtype.kind == Kind::Float && word && dtype.size > 1) || plain == boolean ||
                     plain == bf16 || plain == c64 || plain == c128;
  if (dtype.kind == Kind::Opaque ? dtype.swapped
                                 : !known || dtype.tag != 0 || (dtype.swapped && dtype.size == 1)) {
    fail(ErrorKind::Type, "there is no such element type: kind ", static_cast<int>(dtype.kind),
         " with ", dtype.size, " bytes");
  }
}

[[noreturn]] void fail_too_large() { fail(ErrorKind::Value, "the array is too large to address"); }

}  // namespace

ArrayRef::ArrayRef(void* data, DType dtype, detail::Sizes shape, detail::Sizes strides,
                   Device device)
    : data_(data),
      dtype_(dtype),
      shape_(std::move(shape.values)),
      strides_(std::move(strides.values)),
      device_(device) {
  check_dtype(dtype);
  check_rank(shape_.size());
  const bool dense = strides_.empty();
  if (dense) strides_.resize(shape_.size());
  if (strides_.size() != shape_.size()) {
    fail(ErrorKind::Value, "an array of rank ", shape_.size(), " got ", strides_.size(),
         " strides");
  }
  std::int64_t bytes = std::max<std::int64_t>(dtype.size, 1);
  __int128 reach = 0;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    const std::int64_t extent = shape_[axis];
    if (extent < 0) fail(ErrorKind::Value, "axis ", axis, " has the negative size ", extent);
    if (dense) strides_[axis] = bytes;
    const __int128 stride = strides_[axis];
    if (extent > 1) reach += (stride < 0 ? -stride : stride) * (extent - 1);
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes) ||
        reach > INT64_MAX / 2) {
      fail_too_large();
    }
  }
  if (data == nullptr && size() > 0)
    fail(ErrorKind::Value, "an array that is not empty has a null pointer");
}

ArrayRef::ArrayRef(const void* data, DType dtype, detail::Sizes shape, detail::Sizes strides,
                   Device device)
    : ArrayRef(const_cast<void*>(data), dtype, std::move(shape), std::move(strides), device) {
  read_only_ = true;
}

ArrayRef ArrayRef::from_dlpack(void* data, int device_type, int device_id, int code, int bits,
                               int lanes, int rank, const std::int64_t* shape,
                               const std::int64_t* strides) {
  if (rank < 0 || (rank > 0 && shape == nullptr))
    fail(ErrorKind::Value, "the DLTensor has no valid shape");
  check_rank(rank);
  const DType dtype =
      indexjit::from_dlpack({static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits),
                             static_cast<std::uint16_t>(lanes)});
  return {data, dtype, Extents(shape, shape + rank),
          strides != nullptr ? in_bytes({strides, strides + rank}, dtype) : Extents(),
          device_from_dlpack(device_type, device_id)};
}

Extents ArrayRef::in_bytes(Extents strides, DType dtype) {
  for (std::int64_t& stride : strides) {
    if (__builtin_mul_overflow(stride, dtype.size, &stride)) fail_too_large();
  }
  return strides;
}

std::int64_t ArrayRef::size() const {
  std::int64_t elements = 1;
  for (const std::int64_t extent : shape_) elements *= extent;
  return elements;
}

bool Held::operator==(const Held& other) const {
  const auto* a = std::get_if<ArrayRef>(&value);
  const auto* b = std::get_if<ArrayRef>(&other.value);
  return a != nullptr && b != nullptr && a->data() == b->data() && a->dtype() == b->dtype() &&
         a->shape() == b->shape() && a->strides() == b->strides() && a->device() == b->device() &&
         a->read_only() == b->read_only();
}

DType checked(DType dtype) {
  check_dtype(dtype);
  return dtype;
}

std::vector<Array> ArrayHost::results(const Request& request) {
  if (result) earlier_.emplace_back(buffer_, *result);
  std::vector<Array> arrays;
  for (const int buffer : needs_of(request).results) {
    const auto made = std::ranges::find(earlier_, buffer, &std::pair<int, Array>::first);
    if (made != earlier_.end()) arrays.push_back(made->second);
  }
  return arrays;
}

char* ArrayHost::allocate_result(const NewArray& array) {
  if (result) earlier_.emplace_back(buffer_, std::move(*result));
  buffer_ = array.buffer;
  result.emplace(array.device.type == DeviceType::Cuda
                     ? cuda::allocate_result(resources, array.device, array.bytes)
                     : allocate_shared(resources, array.bytes, array.zeroed),
                 array.dtype, Extents(array.shape.begin(), array.shape.end()), array.device,
                 Extents(array.strides.begin(), array.strides.end()));
  return static_cast<char*>(result->data());
}

}  // namespace indexjit
