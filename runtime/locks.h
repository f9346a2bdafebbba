// The runtime's global locks. A fork waits for all of them, so a child never inherits one held.
#pragma once

#include <mutex>

namespace indexjit {

/// A thread that holds one of these may take only later ones.
enum class GlobalLock : unsigned char { Compiler, KernelTable, Loader, Memory, Log };

std::mutex& global_mutex(GlobalLock lock);

}  // namespace indexjit
