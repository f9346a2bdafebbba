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
  int paired_keys = 0;              ///< The keys that have just two runs.
  int heaviest = 0;                 ///< How many of the sampled keys are the most common one.
  int dominance = 0;                ///< The same of those that recur and aren't skipped,
  int64_t dominant = 0;             ///< and that key.
  int runner_up = 0;                ///< How many are the most common of the others.
  int64_t lowest = 0, highest = 0;  ///< Of the keys that are not skipped.
  bool sorted = false;              ///< No key is lower than one before it.
  bool clustered = false;           ///< The keys drift through the destination, as sorted ones do.
};

/// Whether equal keys come in runs of about this length or more, in the mean.
inline bool has_runs_of(const Statistics& statistics, int64_t length) {
  return (statistics.runs - statistics.windows) * length <= statistics.sampled - statistics.windows;
}

/// How many of so many positions have a key that hasn't come up, once the sample's have. At first
/// that is as often as its lone keys. They soon run out if many keys were seen twice, and never if
/// they are stray values.
inline int64_t new_keys_among(int64_t positions, const Statistics& statistics) {
  const int64_t lone = statistics.lone_runs;
  const int64_t rare = lone + int64_t{2} * statistics.paired_keys;
  return rare == 0 ? 0 : positions * lone * lone * lone / (statistics.sampled * rare * rare);
}

/// False if an index in the sample fails.
bool take_sample(const Job& job, const Context& context, Sample& sample);
Statistics summarise(const Sample& sample);

}  // namespace indexjit::cpu
