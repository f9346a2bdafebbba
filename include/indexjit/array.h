// Arrays and scalars as indexjit sees them.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "indexjit/adapters.h"
#include "indexjit/types.h"

namespace indexjit {

template <class T>
concept NumberType = (std::is_arithmetic_v<T> && sizeof(T) <= 8) ||
                     std::is_same_v<std::remove_const_t<T>, std::complex<float>> ||
                     std::is_same_v<std::remove_const_t<T>, std::complex<double>>;

template <NumberType T>
inline constexpr DType dtype_of{std::is_same_v<std::remove_const_t<T>, bool> ? Kind::Bool
                                : std::is_floating_point_v<T>                ? Kind::Float
                                : std::is_unsigned_v<T>                      ? Kind::UInt
                                : std::is_integral_v<T>                      ? Kind::Int
                                                                             : Kind::Complex,
                                sizeof(T)};

namespace detail {
/// A `std::array`, or a type with the members of Eigen's matrices or of `std::mdspan`.
template <class T>
concept ForeignArray = !std::is_base_of_v<ArrayRef, T> && !ConvertsItself<T> && requires(T& array) {
  requires NumberType<std::remove_pointer_t<decltype(detail::layout_of(array).data)>>;
};
}  // namespace detail

/// A borrowed array: the memory must outlive every view of it. A pointer to const is read-only.
class INDEXJIT_API ArrayRef {
 public:
  /// Strides are in bytes; without them the array is C-ordered. They and the shape are braced lists
  /// or containers of any integers.
  ArrayRef(void* data, DType dtype, detail::Sizes shape, detail::Sizes strides = {},
           Device device = {});
  ArrayRef(const void* data, DType dtype, detail::Sizes shape, detail::Sizes strides = {},
           Device device = {});

  template <NumberType T>
  ArrayRef(T* data, detail::Sizes shape, detail::Sizes strides = {}, Device device = {})
      : ArrayRef(data, dtype_of<T>, std::move(shape), std::move(strides), device) {}

  template <NumberType T, std::size_t N>
  ArrayRef(std::span<T, N> items) : ArrayRef(items.data(), {std::ssize(items)}) {}
  template <NumberType T>
  ArrayRef(std::vector<T>& items) : ArrayRef(std::span(items)) {}
  template <NumberType T>
  ArrayRef(const std::vector<T>& items) : ArrayRef(std::span(items)) {}
  /// Takes over a temporary, which could not be borrowed safely.
  template <NumberType T>
  ArrayRef(std::vector<T>&& items) : ArrayRef(std::span(items)) {
    owner_ = std::make_shared<std::vector<T>>(std::move(items));
  }
  template <NumberType T>
  ArrayRef(const std::vector<T>&& items) : ArrayRef(std::vector<T>(items)) {
    read_only_ = true;
  }

  /// From a `std::array`, or anything with the members of Eigen's matrices or of `std::mdspan`. A
  /// temporary is taken over, since it may own its elements.
  template <class T>
    requires detail::ForeignArray<std::remove_reference_t<T>>
  ArrayRef(T&& array) : ArrayRef(from_foreign(std::forward<T>(array))) {}

  /// From a `DLTensor`. A template, so that this header needs no DLPack header.
  template <class Tensor>
    requires requires(Tensor t) { t.byte_offset, t.dtype.lanes, t.device.device_id; }
  ArrayRef(const Tensor& t)
      : ArrayRef(from_dlpack(static_cast<char*>(t.data) + t.byte_offset, t.device.device_type,
                             t.device.device_id, t.dtype.code, t.dtype.bits, t.dtype.lanes, t.ndim,
                             t.shape, t.strides)) {}

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Extents& shape() const& { return shape_; }
  [[nodiscard]] const Extents& strides() const& { return strides_; }
  // A temporary gives copies, which a loop over them can't outlive.
  [[nodiscard]] Extents shape() const&& { return shape_; }
  [[nodiscard]] Extents strides() const&& { return strides_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] bool read_only() const { return read_only_; }
  [[nodiscard]] std::int64_t size() const;

 private:
  friend class Array;
  static ArrayRef from_dlpack(void* data, int device_type, int device_id, int code, int bits,
                              int lanes, int rank, const std::int64_t* shape,
                              const std::int64_t* strides);
  /// Converts strides that count elements.
  static Extents in_bytes(Extents strides, DType dtype);

  template <class T>
  static ArrayRef from_foreign(T&& array) {
    if constexpr (std::is_lvalue_reference_v<T> || detail::HasMdspanMembers<T>) {
      auto layout = detail::layout_of(array);
      const DType dtype = dtype_of<std::remove_pointer_t<decltype(layout.data)>>;
      return ArrayRef(layout.data, std::move(layout.shape),
                      in_bytes(std::move(layout.strides), dtype));
    } else {
      auto owner = std::make_shared<std::remove_const_t<T>>(std::forward<T>(array));
      ArrayRef taken = from_foreign(static_cast<T&>(*owner));
      taken.owner_ = std::move(owner);
      return taken;
    }
  }

  void* data_;
  DType dtype_;
  Extents shape_, strides_;
  Device device_;
  bool read_only_ = false;
  std::shared_ptr<void> owner_;
};

/// A dense result, C-ordered unless `Order::Any` was asked for. Copies and views share its memory,
/// which lives as long as any of them.
class Array : public ArrayRef {
 public:
  Array(std::shared_ptr<void> memory, DType dtype, detail::Sizes shape, Device device = {},
        detail::Sizes strides = {})
      : ArrayRef(memory.get(), dtype, std::move(shape), std::move(strides), device) {
    owner_ = std::move(memory);
  }

  /// The elements of an array in host memory whose type is `T`, in the order of memory. This is a
  /// `std::span<T>` that also keeps them alive.
  template <NumberType T>
  [[nodiscard]] detail::SharedSpan<T> values() const {
    if (dtype() != dtype_of<T> || device() != Device{}) {
      throw Error(ErrorKind::Type, "values<T>() needs an array of T in host memory");
    }
    return {{static_cast<T*>(data()), static_cast<std::size_t>(size())}, owner_};
  }
};

/// A number that takes the type of the array it meets, as a Python scalar does.
class Scalar {
 public:
  template <NumberType T>
  Scalar(T value) {
    if constexpr (std::is_integral_v<T>) {
      dtype_ = std::is_same_v<T, bool> ? boolean : i64;
      bits_[0] = static_cast<std::int64_t>(value);
      bits_[1] = std::is_signed_v<T> && bits_[0] < 0 ? -1 : 0;
    } else {
      const std::complex<double> wide(value);
      dtype_ = std::is_floating_point_v<T> ? f64 : c128;
      std::memcpy(bits_, &wide, sizeof bits_);
    }
  }

 private:
  friend struct Internals;
  DType dtype_;
  std::int64_t bits_[2] = {};
};

/// A host's own memory, threads and stream. Whatever is left null, indexjit provides.
struct Resources {
  void* user = nullptr;  ///< The first argument of each function.
  /// Results and scratch. Memory must be aligned to 64 bytes; null means there is none.
  void* (*allocate)(void* user, std::size_t bytes, Device device) = nullptr;
  void (*release)(void* user, void* memory, std::size_t bytes, Device device) = nullptr;
  /// Calls `task(closure, i)` for each i below `count`, on any threads, and waits for all.
  void (*parallel_for)(void* user, std::int64_t count, void (*task)(void*, std::int64_t),
                       void* closure) = nullptr;
  int threads = 0;         ///< How many threads to cut work for; 0 is `get_num_threads()`.
  void* stream = nullptr;  ///< A CUDA stream.
};

}  // namespace indexjit
