// Runs a fuzzer's plan on small arrays, and aborts if it breaks a promise that holds for any plan.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "indexjit/indexjit_c.h"
#include "runtime/system/settings.h"

namespace fuzz {

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s (%s)\n", promise, indexjit_last_error());
  std::abort();
}

inline bool succeeded(indexjit_status status) {
  require(status != INDEXJIT_RUNTIME_ERROR, "bad input is never an internal error");
  return status == INDEXJIT_OK;
}

inline indexjit_options options_from(std::uint8_t bits) {
  indexjit_options options = indexjit_default_options();
  options.mode = bits & 3;
  options.wrap_negative = bits >> 2 & 1;
  options.dialect = bits >> 3 & 1;
  options.ordered = bits >> 4 & 1;
  if ((bits & 32) != 0) options.fill_value = indexjit_integer(3);
  options.padding = -1;
  options.has_padding = bits >> 6 & 1;
  options.copy = bits >> 7 & 1;
  options.any_order = options.ordered;
  return options;
}

/// Each has a heap block of exactly its size, so that ASan sees any access outside it.
struct Array {
  template <class T>
  Array(std::uint8_t code, std::vector<std::int64_t> extents, std::initializer_list<T> items)
      : dtype{code, 8 * sizeof(T), 1},
        shape(std::move(extents)),
        bytes(reinterpret_cast<const char*>(items.begin()),
              reinterpret_cast<const char*>(items.end())) {}

  DLDataType dtype;
  std::vector<std::int64_t> shape;
  std::vector<char> bytes;
};

/// The arrays for names that start with a, b, c and so on. The letters after these are numbers.
inline std::vector<Array> arrays() {
  constexpr std::uint8_t kBool = 6;  // DLPack names it from 0.8 on.
  return {{kDLFloat, {2, 3}, {0.F, 1.F, 2.F, 3.F, 4.F, 5.F}},
          {kDLInt, {2, 2, 2}, {0, 1, -1, 2, 1, 0, 1, -2}},
          {kDLInt, {2}, {1L, 0L}},
          {kDLInt, {2, 1}, {INT64_MIN, INT64_MAX}},
          {kBool, {2}, {true, false}},
          {kBool, {2, 3}, {true, false, true, true, false, false}},
          {kDLUInt, {2}, {std::uint8_t{1}, std::uint8_t{0}}},
          {kDLFloat, {0, 2}, std::initializer_list<double>{}},
          {kDLInt, {}, {std::int8_t{-1}}},
          {kDLFloat, {2}, {std::uint16_t{0x3c00}, std::uint16_t{0x7e00}}},
          {kDLComplex, {2}, {1.0, 2.0}},
          {kDLOpaqueHandle, {2}, {1L, 2L}}};
}

inline void* allocate_little(void* /*user*/, std::size_t bytes, DLDevice /*device*/) {
  void* memory = nullptr;
  return bytes <= 1 << 14 && posix_memalign(&memory, 64, bytes) == 0 ? memory : nullptr;
}

inline void exercise(const indexjit_plan* plan, bool may_write) {
  indexjit::set_tier(indexjit::Tier::Interpreter);
  static const std::vector<Array> before = arrays();
  std::vector<Array> own = before;
  std::vector<DLTensor> tensors;
  std::vector<indexjit_value> choices;
  tensors.reserve(own.size());
  for (auto& [dtype, shape, bytes] : own) {
    tensors.push_back(
        {bytes.data(), {kDLCPU, 0}, static_cast<int>(shape.size()), dtype, shape.data()});
    choices.push_back(indexjit_tensor(&tensors.back()));
  }
  choices.insert(
      choices.end(),
      {indexjit_integer(1), indexjit_integer(INT64_MIN), indexjit_float(-2.5), {INDEXJIT_BOOL, 1}});
  std::vector<indexjit_value> arguments;
  while (const char* name = indexjit_plan_parameter(plan, arguments.size())) {
    arguments.push_back(choices[static_cast<std::uint8_t>(name[0] - 'a') % choices.size()]);
  }
  const indexjit_resources host{
      .size = sizeof host,
      .allocate = allocate_little,
      .release = [](void*, void* memory, std::size_t, DLDevice) { std::free(memory); }};

  indexjit_description type;
  const bool described =
      succeeded(indexjit_plan_describe(plan, arguments.data(), arguments.size(), &host, &type));
  std::vector<indexjit_array*> results(indexjit_plan_result_count(plan));
  const bool ran = succeeded(
      indexjit_plan_run_all(plan, arguments.data(), arguments.size(), &host, results.data()));
  if (ran && !results.empty()) {
    const DLTensor& made = *indexjit_array_tensor(results[0]);
    require(described && made.dtype.code == type.dtype.code && made.dtype.bits == type.dtype.bits &&
                std::equal(made.shape, made.shape + made.ndim, type.shape, type.shape + type.rank),
            "a result is as described");
    std::ranges::for_each(results, indexjit_array_free);
  }
  require((ran && may_write) || std::ranges::equal(own, before, {}, &Array::bytes, &Array::bytes),
          "reads and failed writes change nothing");
}

}  // namespace fuzz
