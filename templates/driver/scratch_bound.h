// How much memory a job can ask for, for callers that provide it in advance.
#pragma once

#include "templates/driver/job.h"

namespace indexjit::driver {

/// The most that `run` allocates at a time, whatever the indices and the number of threads, for a
/// job with these facts or with fewer positions.
int64_t scratch_bound(const Facts& facts, const Tuning& tuning);

}  // namespace indexjit::driver
