// Runs a kernel's threads as fibers, in an order that a seed shuffles. Each warp runs as far as it
// can before the next one starts, which is the schedule that a missing barrier survives least.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/cuda/stand_in/module.h"

namespace stand_in {

inline constexpr unsigned kMaxThreads = 1024;

struct Grid {
  Function function;
  unsigned blocks, threads, warp;
  std::vector<char> parameters;
};

/// Throws at a stray access, a divergent barrier, or a shuffle that not all of a warp joins.
void run_grid(const Grid& grid);

void seed_schedule(std::uint64_t seed);

/// Of device memory, by all loads and stores of kernels so far.
std::uint64_t bytes_accessed();

}  // namespace stand_in
