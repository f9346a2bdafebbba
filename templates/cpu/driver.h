// Runs a job's phases: check, choose, split, accumulate, merge. The driver needs no library, so
// the same code serves the runtime and exported kernels.
#pragma once

#include "templates/cpu/sample.h"
#include "templates/executor/outcome.h"

namespace indexjit::cpu {

/// Whether `run` takes a sample of the keys.
bool wants_sample(const Facts& facts, const Context& context);
/// What `run` starts with, given the statistics of a sample.
Choice choose(const Facts& facts, const Statistics& statistics, const Context& context);

/// Runs the job with its checks. Unless the destination is fresh, an error leaves it unchanged.
Status run(const Job& job, const Context& context);

/// Runs all of the job's checks and nothing else.
Status verify(const Job& job, const Context& context);

/// What a status other than `Ok` means: it runs the checks again, to find the first that fails.
[[gnu::cold]] executor::Outcome explain_failure(Status status, const Job& job,
                                                const Context& context);

inline executor::Outcome outcome_of(Status status, const Job& job, const Context& context) {
  return status == Status::Ok ? executor::Outcome{} : explain_failure(status, job, context);
}

/// How many points of a mask are true before each of its pieces.
struct Counts {
  static constexpr int kMaxPieces = 64;
  int64_t pieces;
  int64_t before[kMaxPieces + 1];

  [[nodiscard]] int64_t total() const { return before[pieces]; }
};

/// The two phases of a compaction. `job` is the compaction itself in both.
Status count(const Job& job, const Job& counter, const Context& context, Counts& counts);
Status compact(const Job& job, const Context& context, const Counts& counts);

}  // namespace indexjit::cpu
