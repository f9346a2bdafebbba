#include "runtime/system/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <ctime>
#include <system_error>
#include <thread>
#include <utility>

#include "compiler/ir/error.h"
#include "indexjit/indexjit.h"
#include "runtime/system/affinity.h"
#include "runtime/system/openmp.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

/// Long enough to bridge the phases of a call and a tight loop of calls; short enough that another
/// library's threads soon have the core.
constexpr std::chrono::microseconds kSpinTime{60};
/// After this a spinning thread gives way, since the one that it waits for may share its core.
constexpr std::chrono::microseconds kGreedyTime{3};

// Workers take on the caller's rounding and denormal modes, or results would depend on who ran.
#ifdef __x86_64__
std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
void relax() { __builtin_ia32_pause(); }
#else
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#endif

/// A counter that threads can wait on, spinning briefly before they sleep.
class Signal {
 public:
  [[nodiscard]] std::uint32_t value() const { return value_.load(); }

  void raise(int wake_at_most) {
    ++value_;
    if (sleepers_.load() > 0)
      syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, wake_at_most, 0, 0, 0);
  }

  /// Giving way to an unrelated busy process costs a whole time slice, so only a thread that
  /// `may_yield()` does.
  void wait_while(std::uint32_t seen, bool spin, auto may_yield) {
    const auto start = std::chrono::steady_clock::now();
    while (spin && value() == seen) {
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > kSpinTime) break;
      waited < kGreedyTime || !may_yield() ? relax() : std::this_thread::yield();
    }
    while (value() == seen) {
      ++sleepers_;
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, 0, 0, 0);
      --sleepers_;
    }
  }

 private:
  std::atomic<std::uint32_t> value_{0};
  std::atomic<int> sleepers_{0};
};

/// The tasks not yet begun. Workers take them from the front, where the long ones are, and the
/// caller from the back. So each tends to get neighbouring memory, and the same as in the last
/// call.
class Unclaimed {
 public:
  void reset(std::int64_t count) { range_.store(static_cast<std::uint64_t>(count) << 32); }

  /// -1 once there are none.
  std::int64_t claim(bool from_front) {
    for (std::uint64_t range = range_.load();;) {
      const std::uint64_t front = range & 0xffffffff;
      const std::uint64_t back = range >> 32;
      if (front == back) return -1;
      if (range_.compare_exchange_weak(range, from_front ? range + 1 : range - (1ULL << 32)))
        return static_cast<std::int64_t>(from_front ? front : back - 1);
    }
  }

 private:
  std::atomic<std::uint64_t> range_{0};  ///< The first in the low half, and the end in the high.
};

class Pool {
 public:
  /// False, with nothing run, if another caller has the pool.
  bool run(int threads, std::int64_t count, cpu::Task task, void* closure) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const int helpers = static_cast<int>(std::min<std::int64_t>(threads, count)) - 1;
    hire(helpers);
    task_ = task;
    closure_ = closure;
    float_mode_ = float_mode();
    caller_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
    const std::uint32_t finished = finished_.value();
    unfinished_.store(count);
    seats_.store(helpers);
    unclaimed_.reset(count);
    started_.raise(helpers);
    work(false);
    finished_.wait_while(finished, true, [&] {
      return worker_cpu_.load(std::memory_order_relaxed) == sched_getcpu();
    });
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void work(bool is_worker) {
    for (std::int64_t index = 0; (index = unclaimed_.claim(is_worker)) >= 0;) {
      if (is_worker) set_float_mode(float_mode_);
      task_(closure_, index);
      if (--unfinished_ == 0) finished_.raise(1);
    }
  }

  [[noreturn]] void serve(std::uint32_t seen) {
    for (bool seated = true;;) {
      started_.wait_while(seen, seated, [&] {
        return caller_cpu_.load(std::memory_order_relaxed) == sched_getcpu();
      });
      seen = started_.value();
      seated = --seats_ >= 0;
      if (!seated) continue;
      worker_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
      work(true);
    }
  }

  /// A thread that can't be started costs only speed.
  void hire(int wanted) {
    while (workers_ < wanted &&
           start_thread("indexjit", [this, seen = started_.value()] { serve(seen); }))
      ++workers_;
  }

  alignas(64) Signal started_;
  std::atomic<int> seats_{0};  ///< How many more workers may join the current job.
  Unclaimed unclaimed_;
  cpu::Task task_ = nullptr;
  void* closure_ = nullptr;
  std::uint64_t float_mode_ = 0;
  std::atomic<int> caller_cpu_{-1};
  alignas(64) std::atomic<std::int64_t> unfinished_{0};
  Signal finished_;
  std::atomic<int> worker_cpu_{-1};  ///< Where the last worker to join was running.
  alignas(64) std::atomic<bool> busy_{false};
  int workers_ = 0;
};

// Has no destructor to run at exit, so workers may outlive `main`. A forked child has no workers,
// and starts afresh.
Pool pool;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { new (&pool) Pool; });

std::atomic<int> thread_setting{0};

}  // namespace

bool start_thread(const char* name, const std::function<void()>& body) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  // A thread that causes one of these while it is blocked ends the process, and no handler runs.
  for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT})
    sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  bool started = true;
  try {
    std::thread([name, body, cpus = allowed_cpus()] {
      if (cpus) sched_setaffinity(0, sizeof *cpus, &*cpus);
      pthread_setname_np(pthread_self(), name);
      body();
    }).detach();
  } catch (const std::exception&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void parallel_for(int threads, bool brief, std::int64_t count, cpu::Task task, void* closure) {
  thread_local std::chrono::steady_clock::time_point last_end;
  const bool alone =
      threads == 1 || (brief && std::chrono::steady_clock::now() - last_end > kSpinTime / 4);
  if (alone || !pool.run(threads, count, task, closure)) {
    for (std::int64_t index = 0; index < count; ++index) task(closure, index);
  }
  last_end = std::chrono::steady_clock::now();
}

bool parallel_for_in_openmp(int threads, std::int64_t count, cpu::Task task, void* closure) {
  Unclaimed unclaimed;
  unclaimed.reset(count);
  auto member = [&, mode = float_mode()](int number) {
    if (number >= threads) return;
    const std::uint64_t own_mode = float_mode();
    set_float_mode(mode);
    for (std::int64_t index = 0; (index = unclaimed.claim(number != 0)) >= 0;) task(closure, index);
    set_float_mode(own_mode);
  };
  const auto body = [](void* data, int number) { (*static_cast<decltype(member)*>(data))(number); };
  return threads > 1 && run_in_openmp_team(threads, body, &member);
}

void set_num_threads(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::Value, "the number of threads must be from 1 to ", kMaxThreads, ", but got ",
         threads);
  }
  thread_setting = threads;
}

double time_on_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

bool was_preempted() {
  thread_local std::int64_t switches = 0;
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return std::exchange(switches, usage.ru_nivcsw) != usage.ru_nivcsw;
}

int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

[[gnu::hot]] int get_num_threads() {
  if (thread_setting.load(std::memory_order_relaxed) == 0) [[unlikely]] {
    int unset = 0;
    thread_setting.compare_exchange_strong(unset, default_threads());
  }
  return thread_setting.load(std::memory_order_relaxed);
}

}  // namespace indexjit
