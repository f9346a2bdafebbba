// A vector of plain values that needs no allocation while it is short, for the warm call.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>

namespace indexjit {

template <class T, std::size_t N>
class InlineVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  InlineVector() {}  // NOLINT(modernize-use-equals-default): that would zero the storage.
  InlineVector(const InlineVector& other) { append(other); }
  InlineVector& operator=(const InlineVector&) = delete;
  ~InlineVector() { free_heap(); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  [[nodiscard]] const T* begin() const { return data_; }
  [[nodiscard]] const T* end() const { return data_ + size_; }
  T& operator[](std::size_t at) { return data_[at]; }
  const T& operator[](std::size_t at) const { return data_[at]; }

  /// Adds `count` items for the caller to fill, and returns the first.
  T* extend(std::size_t count) {
    if (size_ + count > capacity_) [[unlikely]]
      grow(size_ + count);
    size_ += count;
    return data_ + size_ - count;
  }
  void push_back(const T& item) { new (extend(1)) T(item); }
  void append(std::span<const T> items) {
    T* to = extend(items.size());
    for (const T& item : items) new (to++) T(item);
  }
  void truncate(std::size_t size) { size_ = size; }

 private:
  [[gnu::noinline]] void grow(std::size_t needed) {
    const std::size_t capacity = std::max(needed, 2 * capacity_);
    auto* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::memcpy(static_cast<void*>(larger), data_, size_ * sizeof(T));
    free_heap();
    data_ = larger;
    capacity_ = capacity;
  }
  void free_heap() {
    if (capacity_ > N) ::operator delete(data_);
  }

  alignas(T) char inline_[N * sizeof(T)];
  T* data_ = reinterpret_cast<T*>(inline_);
  std::size_t size_ = 0;
  std::size_t capacity_ = N;
};

}  // namespace indexjit
