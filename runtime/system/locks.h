// The runtime's global locks. A fork waits for all of them, and for all compiles, so a child never
// inherits one held or half done.
#pragma once

#include <mutex>

namespace indexjit {

/// A thread that holds one of these may take only later ones, and may not begin to compile.
enum class GlobalLock : unsigned char { Parameters, Orders, KernelTable, Loader, Memory, Log };

std::mutex& global_mutex(GlobalLock lock);

/// Marks a scope that uses a compiler. Any number of threads may be in one at a time.
class Compiling {
 public:
  Compiling();
  Compiling(const Compiling&) = delete;
  Compiling& operator=(const Compiling&) = delete;
  ~Compiling();
};

}  // namespace indexjit
