// The environment variables. A bad value is a `ValueError` at its first use.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace indexjit {

enum class Tier : std::uint8_t { Auto, Jit, Interpreter };

Tier tier();
/// INDEXJIT_CPU, or "native".
std::string cpu_level();
/// INDEXJIT_NUM_THREADS, or what OMP_NUM_THREADS, affinity and the cgroup's quota allow.
int default_threads();

/// A variable's value without surrounding spaces; empty if it is not set.
std::string environment(const char* name);

/// Overrides INDEXJIT_TIER, so that one test process can cover every tier.
void set_tier(Tier tier);

/// Counts the events that make routines stale: a cleared cache, another tier or another tuning.
inline std::atomic<std::uint64_t> settings_epoch{0};

}  // namespace indexjit
