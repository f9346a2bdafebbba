// What crosses between C and C++: errors, numbers, options and handles.
#pragma once

#include <algorithm>
#include <array>

#include "compiler/ir/error.h"
#include "indexjit/indexjit.h"
#include "indexjit/indexjit_c.h"

struct indexjit_plan {
  indexjit::Plan plan;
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

/// A struct from a later header is fine, as long as it asks for nothing new.
template <class Struct>
const Struct& sized(const Struct* given, const char* name) {
  constexpr std::size_t kLargest = 1024;
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (given->size < sizeof(Struct) || given->size > kLargest) {
    fail(ErrorKind::Value, "the size in ", name, " must be its sizeof, but is ", given->size);
  }
  if (std::any_of(bytes + sizeof(Struct), bytes + given->size, [](char b) { return b != 0; })) {
    fail(ErrorKind::Value, name, " uses fields that this version of indexjit lacks");
  }
  return *given;
}

Scalar to_scalar(const indexjit_value& value);
PlanOptions to_options(const indexjit_options* options);

}  // namespace indexjit::c_api
