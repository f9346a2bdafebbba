// Launches a job's kernels. It needs no library and reaches the device only through `Context`, so
// the same code serves the runtime and exported kernels.
#pragma once

#include "templates/cuda/host/api.h"
#include "templates/cuda/host/choose.h"
#include "templates/executor/outcome.h"

namespace indexjit::cuda {

/// One call's arrays and stream. The device's CUDA context is current.
struct Context {
  const Api* api;
  void* stream;
  int64_t warp;
  char* const* arrays;
  char* workspace;  ///< `workspace_size` bytes on the device, aligned to 16.
  int64_t fresh;    ///< The destination may be left half written after an error.
  int64_t clear;    ///< So many bytes from the destination's address on are zeroed first.
  void* user;
  /// The `CUfunction` of `kEntries[variant.skeleton][entry]`; null if it can't be had.
  void* (*resolve)(void* user, const Job* job, Variant variant, int entry);
};

using executor::Outcome;

inline constexpr const char* kTooManyKeys =
    "on CUDA, the positions of a write times the rows that it can reach are limited to 2**64";

/// For `run`, or with `counter` for `count` and `compact`. Null `arrays` stand for aligned ones.
int64_t workspace_size(const Job& job, const Job* counter, char* const* arrays, int64_t warp);

/// At least that, for a main job or a counter, with any checks and any aligned arrays. Unless
/// `exact`, also for any smaller sizes, which may call for another strategy.
int64_t workspace_bound(const Job& job, int64_t warp, bool exact);

/// Queues the job with its checks. It waits for the stream once if there are checks, and otherwise
/// never. Unless the destination is fresh, a failed check leaves it unchanged.
Outcome run(const Job& job, const Context& context);

/// The two phases of a compaction, which share their workspace. `count` makes all the checks and
/// waits once; `compact` is not to be called for a length of 0.
Outcome count(const Job& job, const Job& counter, const Context& context);
Outcome compact(const Job& job, const Context& context);

}  // namespace indexjit::cuda
