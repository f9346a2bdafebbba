// The bounded table of kernels by signature, shared by all threads and back ends.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "indexjit/types.h"

namespace indexjit {

inline constexpr std::size_t kMaxKernels = 1024;

/// A signature's place in the cache. Its code lives for as long as anyone holds the entry.
struct KernelEntry {
  std::string signature;
  /// What the back end launches; null until the kernel is built.
  std::atomic<void*> code{nullptr};
  std::shared_ptr<void> owner;
  /// Nanoseconds that calls have spent in the interpreter, by estimate.
  std::atomic<std::int64_t> interpreted{0};
  std::atomic<bool> failed{false};  ///< A build in the background has.
  std::mutex building;
};

/// How one back end makes one kernel.
struct KernelRecipe {
  std::string description;  ///< What the kernel is and why it is wanted now, for the log.
  /// Everything besides the signature that the binary depends on: the compiler and its target.
  std::function<std::string()> toolchain;
  std::function<std::string()> compile;
  /// Makes a binary callable. The result points at what goes into `KernelEntry::code`.
  std::function<std::shared_ptr<void>(const std::string& binary)> load;
};

/// Finds or adds the entry, and evicts the least recently found if there are too many.
std::shared_ptr<KernelEntry> find_kernel(std::string signature);

/// Loads the entry's kernel from the disk cache or compiles it, unless another thread has
/// meanwhile, and returns its code. It waits only for a thread that is building the same entry.
void* build_kernel(KernelEntry& entry, const KernelRecipe& recipe);

/// Counts a call whose kernels were all in memory.
void count_hit();

}  // namespace indexjit
