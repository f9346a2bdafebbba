#include "runtime/system/locks.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace indexjit {
namespace {

std::array<std::mutex, static_cast<std::size_t>(GlobalLock::Log) + 1> mutexes;

/// Held to begin a compile, and by a fork while it waits for those that have begun.
std::mutex entrance;
std::atomic<int> compiling_threads{0};
thread_local int compiling_depth = 0;

void lock_all() {
  entrance.lock();
  while (compiling_threads > (compiling_depth > 0 ? 1 : 0))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
  entrance.unlock();
}

const int fork_handler = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

std::mutex& global_mutex(GlobalLock lock) { return mutexes[static_cast<std::size_t>(lock)]; }

Compiling::Compiling() {
  if (compiling_depth++ > 0) return;
  const std::scoped_lock lock(entrance);
  ++compiling_threads;
}

Compiling::~Compiling() {
  if (--compiling_depth == 0) --compiling_threads;
}

}  // namespace indexjit
