// Launches a job's kernels with its checks. It needs no library and reaches the device only through
// `Context`, so the same code serves the runtime and exported kernels.
#pragma once

#include "templates/cuda/host/context.h"

namespace indexjit::cuda {

inline constexpr const char* kTooManyKeys =
    "on CUDA, the positions of a write times the rows that it can reach are limited to 2**64";

/// For `run`, or with `counter` for `count` and `compact`. Null `arrays` stand for aligned ones.
int64_t workspace_size(const Job& job, const Job* counter, char* const* arrays, int64_t warp);

/// At least that, for a main job or a counter, with any aligned arrays. Unless `exact`, also for
/// any smaller sizes, which may call for another strategy.
int64_t workspace_bound(const Job& job, int64_t warp, bool exact);

/// Queues the job with its checks, and never waits. Unless the destination is fresh, a failed check
/// leaves it unchanged.
Outcome run(const Job& job, const Context& context);

/// Waits for the stream, and tells whether a check of this step or an earlier one has failed. A
/// failure has no ticket if the indices have changed meanwhile.
Outcome settle(const Job& job, const Context& context, Failure& failure);

/// The two phases of a compaction, which share their workspace. `count` makes all the checks and
/// settles; `compact` is not to be called for a length of 0.
Outcome count(const Job& job, const Job& counter, const Context& context, Failure& failure);
Outcome compact(const Job& job, const Context& context);

}  // namespace indexjit::cuda
