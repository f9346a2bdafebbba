// A shared pointer for objects that only one thread ever reaches.
#pragma once

#include <utility>

namespace indexjit {

/// `std::shared_ptr` counts with locked instructions, which would take a twentieth of a tiny call.
template <class T>
class LocalPointer {
 public:
  LocalPointer() = default;
  LocalPointer(const LocalPointer& other) : box_(other.box_) {
    if (box_ != nullptr) ++box_->owners;
  }
  LocalPointer(LocalPointer&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  LocalPointer& operator=(LocalPointer other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~LocalPointer() {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): it can't follow the count.
    if (box_ != nullptr && --box_->owners == 0) delete box_;
  }

  template <class... Arguments>
  static LocalPointer make(Arguments&&... arguments) {
    LocalPointer made;
    made.box_ = new Box{T(std::forward<Arguments>(arguments)...)};
    return made;
  }

  explicit operator bool() const { return box_ != nullptr; }
  T& operator*() const { return box_->value; }
  T* operator->() const { return &box_->value; }

 private:
  struct Box {
    T value;
    int owners = 1;
  };

  Box* box_ = nullptr;
};

}  // namespace indexjit
