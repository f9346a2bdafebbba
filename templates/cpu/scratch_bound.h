// How much memory a job can ask for, for callers that provide it in advance.
#pragma once

#include "templates/cpu/job.h"

namespace indexjit::cpu {

/// The most that `run` allocates at a time, whatever the indices and the number of threads, for a
/// job with these facts or with fewer positions.
int64_t scratch_bound(const Facts& facts, const Tuning& tuning);

}  // namespace indexjit::cpu
