// A sample of a job's keys, and what it shows. Both follow from sizes and index values alone.
#pragma once

#include "templates/cpu/job.h"

namespace indexjit::cpu {

/// Keys taken in short windows spread over the positions.
struct Sample {
  static constexpr int kWindow = 16;
  static constexpr int kMaxKeys = 256;
  int64_t keys[kMaxKeys];
  int size = 0;
  int window = kWindow;  ///< The keys in each window; fewer only in a tiny job.
};

struct Statistics {
  int sampled = 0;
  int windows = 0;
  int distinct = 0;
  int runs = 0;                     ///< Runs of equal neighbours; each window starts one.
  int whole_windows = 0;            ///< Those that lie within one run.
  int lone_runs = 0;                ///< Those whose key no other run has.
  int heaviest = 0;                 ///< How many of the sampled keys are the most common one.
  int dominance = 0;                ///< The same without the skipped ones,
  int64_t dominant = 0;             ///< and that key.
  int64_t lowest = 0, highest = 0;  ///< Of the keys that are not skipped.
  bool sorted = false;              ///< No key is lower than one before it.
  bool clustered = false;           ///< The keys drift through the destination, as sorted ones do.
};

/// Whether equal keys come in runs of about this length or more, in the mean.
inline bool has_runs_of(const Statistics& statistics, int64_t length) {
  return (statistics.runs - statistics.windows) * length <= statistics.sampled - statistics.windows;
}

/// False if an index in the sample fails.
bool take_sample(const Job& job, const Context& context, Sample& sample);
Statistics summarise(const Sample& sample);

}  // namespace indexjit::cpu
