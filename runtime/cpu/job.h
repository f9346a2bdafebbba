// A lowered statement as the CPU's driver runs it, with the kernels that have been found for it.
#pragma once

#include <array>

#include "compiler/passes/lower.h"
#include "runtime/cache/kernel_cache.h"

namespace indexjit {

/// It never moves.
struct CpuJob : cpu::Job {
  explicit CpuJob(Lowered lowered, int check = -1);
  CpuJob(const CpuJob&) = delete;
  CpuJob& operator=(const CpuJob&) = delete;

  /// Estimated picoseconds on one thread.
  [[nodiscard]] std::int64_t work() const;

  Program program;
  int check;                          ///< Its place among its step's checks, if it is one.
  std::vector<std::int64_t> numbers;  ///< What `arguments` points at.
  std::array<std::shared_ptr<KernelEntry>, cpu::kParts> entries;
  /// The interpreter sets this beside failing, since nothing may be thrown through the threads.
  mutable std::atomic<bool> lacked_memory{false};
};

}  // namespace indexjit
