// Gives a new destination its start: zeros, or the identity of the job's combiner.
#pragma once

#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// The size of the destination if it is the driver that has to give it a start, or else 0.
int64_t bytes_to_start(const Job& job, const Context& context);

/// Starts the destination's bytes from `begin` up to `end`, which are multiples of an item.
void start_range(const Job& job, const Context& context, int64_t begin, int64_t end);

/// Starts all of the destination, on as many threads as pay.
void start_whole(const Job& job, const Context& context);

}  // namespace indexjit::cpu
