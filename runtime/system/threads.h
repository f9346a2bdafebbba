// The thread pool.
//
// It is our own because none of the usual ones meets all of its needs: GNU OpenMP hangs in a forked
// child and spins against PyTorch's threads, oneTBB doesn't survive a fork, and pthreadpool makes a
// caller wait until every worker has woken. Here the caller works too, and waits only for tasks
// that a worker has already begun.
#pragma once

#include <functional>

#include <cstdint>

#include "templates/cpu/job.h"

namespace indexjit {

inline constexpr int kMaxThreads = 1024;

/// Calls `task(closure, i)` for each i below `count`, on up to `threads` threads. While one caller
/// has the pool, others run their tasks themselves.
/// A `brief` job takes about as long as waking a worker, so it wakes one only when it follows
/// closely on another job.
void parallel_for(int threads, bool brief, std::int64_t count, cpu::Task task, void* closure);

/// The same on the threads of a host's OpenMP runtime. Those go on spinning for milliseconds after
/// each of its operations, and so would leave the pool's workers no cores. False, with nothing run,
/// if they can't be used.
bool parallel_for_in_openmp(int threads, std::int64_t count, cpu::Task task, void* closure);

/// A detached thread that takes only the signals of its own faults. False if the system has none to
/// give.
bool start_thread(const char* name, const std::function<void()>& body);

/// The nanoseconds for which the calling thread has run. It takes a system call.
double time_on_core();

/// Whether the system has taken the calling thread's core since it last asked. It takes a system
/// call.
bool was_preempted();

/// The calling thread's number in the system. glibc has `gettid` only from 2.30 on.
int thread_id();

}  // namespace indexjit
