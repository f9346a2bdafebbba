// What crosses between C and C++: errors, numbers, options and handles.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/ir/error.h"
#include "indexjit/indexjit.h"
#include "indexjit/indexjit_c.h"

struct indexjit_plan {
  indexjit::Plan plan;
};

struct indexjit_grouping {
  indexjit_resources host{};  ///< Declared first, since freeing the grouping calls through it.
  std::optional<indexjit::Grouping> grouping;
  std::int64_t size = 0;
};

namespace indexjit::c_api {

/// Turns the exception in flight into a status and this thread's last message.
indexjit_status report_exception() noexcept;

indexjit_status guarded(auto body) noexcept {
  try {
    body();
    return INDEXJIT_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::Value, name, " is null");
  return pointer;
}

template <class T>
std::span<const T> items(const T* first, std::size_t count, const char* name) {
  return {count > 0 ? required(first, name) : first, count};
}

/// The meaning of a C constant. Tables keep the ABI's numbers apart from those of our own enums.
template <class T, std::size_t N>
T choice(std::int32_t constant, const std::array<T, N>& meanings, const char* name) {
  if (constant < 0 || constant >= std::ssize(meanings)) {
    fail(ErrorKind::Value, name, " must be from 0 to ", N - 1, ", but got ", constant);
  }
  return meanings[constant];
}

/// A struct from an earlier header, which has at least `first_size` bytes, gets zeros for what it
/// lacks. One from a later header is fine, as long as it asks for nothing new.
template <class Struct>
Struct sized(const Struct* given, const char* name, std::size_t first_size = sizeof(Struct)) {
  constexpr std::size_t kLargest = 1024;
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t size = given->size;
  if (size < first_size || size > kLargest)
    fail(ErrorKind::Value, "the size in ", name, " must be its sizeof, but is ", size);
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](char b) { return b != 0; }))
    fail(ErrorKind::Value, name, " uses fields that this version of indexjit lacks");
  Struct own{};
  std::memcpy(&own, bytes, known);
  return own;
}

/// The caller's resources, which are copied to `host` and used from there.
Resources to_resources(const indexjit_resources* resources, indexjit_resources& host);
DLDevice to_c(Device device);

Scalar to_scalar(const indexjit_value& value);
PlanOptions to_options(const indexjit_options* options);

}  // namespace indexjit::c_api
