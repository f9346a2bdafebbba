// Chooses a job's kernels from its sizes, without looking at the device's memory. Addresses decide
// only between kernels that give the same bits.
#pragma once

#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// A job's words, taken apart.
struct Layout {
  explicit Layout(const Job& job);

  /// The access after `access`.
  static const AccessOutline* next(const AccessOutline* access) {
    return reinterpret_cast<const AccessOutline*>(terms(access) + 2 * access->terms);
  }
  static const int64_t* terms(const AccessOutline* access) {
    return reinterpret_cast<const int64_t*>(access + 1);
  }

  const Outline& outline;
  const int64_t* extents;
  const int64_t* arguments;
  const AccessOutline* accesses;
};

/// Rows of the destination start at `low + key * unit`, for keys below `count`.
struct Keys {
  int64_t low = 0, unit = 1, count = 1;
};

struct Choice {
  Variant variant{Skeleton::Direct, Alignment::Elements};
  bool empty = false;  ///< There is nothing to launch.
  const char* reason = "";
  Keys keys;
  int64_t key_bits = 0, position_bits = 0;  ///< Of a skeleton that sorts.
  int64_t tile = 0;                         ///< Items or points that are reduced together.

  [[nodiscard]] bool sorts() const {
    return variant.skeleton == Skeleton::Narrow || variant.skeleton == Skeleton::Wide ||
           variant.skeleton == Skeleton::Ordered || variant.skeleton == Skeleton::Order;
  }
};

/// For any job: a main one, a check or a count. Null `arrays` stand for well aligned ones.
Choice choose(const Job& job, char* const* arrays, int64_t warp);

/// A choice of `skeleton` whose buffers are as large as those of any job with at most these sizes.
Choice largest_choice(const Outline& outline, Skeleton skeleton);

constexpr int64_t divide_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit; }

/// How many bits the numbers below `count` take.
constexpr int64_t bits_below(int64_t count) {
  return count <= 1 ? 0 : 64 - __builtin_clzll(static_cast<uint64_t>(count - 1));
}

}  // namespace indexjit::cuda
