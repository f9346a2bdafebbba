#include "runtime/locks.h"

#include <pthread.h>

#include <array>

namespace indexjit {
namespace {

std::array<std::mutex, static_cast<std::size_t>(GlobalLock::Log) + 1> mutexes;

void lock_all() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

const int fork_handler = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

std::mutex& global_mutex(GlobalLock lock) { return mutexes[static_cast<std::size_t>(lock)]; }

}  // namespace indexjit
