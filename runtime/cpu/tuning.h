// The process's tuning, with cache sizes from the machine.
#pragma once

#include <atomic>
#include <string_view>

#include "templates/cpu/job.h"

namespace indexjit {

const cpu::Tuning& tuning();

// For tests and benchmarks. No call may be running meanwhile.

/// Changes one field of the tuning, and returns what it was. An unknown name is a `ValueError`.
std::int64_t retune(std::string_view field, std::int64_t value);
/// Makes every job take the named strategy where that is right; the empty name undoes it.
void force_strategy(std::string_view name);

/// As `cpu::Context::forced`.
inline std::atomic<std::int64_t> forced_strategy{0};

}  // namespace indexjit
