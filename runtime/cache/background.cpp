#include "runtime/cache/background.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>

#include "runtime/system/locks.h"
#include "runtime/system/threads.h"

namespace indexjit {
namespace {

struct WorkOrder {
  std::shared_ptr<KernelEntry> entry;
  KernelRecipe recipe;
};

// All are guarded by GlobalLock::Orders. The thread lives only while there are orders, and the one
// that it is working on stays first in the list, so that a forked child can take it up again.
std::list<WorkOrder>& orders() {
  static auto& list =
      *new std::list<WorkOrder>;  // Never destroyed, since threads may run during exit.
  return list;
}
bool working = false;
bool exiting = false;

thread_local bool is_builder = false;

void work() {
  is_builder = true;
  for (;;) {
    std::unique_lock lock(global_mutex(GlobalLock::Orders));
    if (orders().empty()) {
      working = false;
      return;
    }
    const WorkOrder& order = orders().front();
    lock.unlock();
    try {
      build_kernel(*order.entry, order.recipe);
    } catch (const std::exception&) {
      order.entry->failed = true;
    }
    std::list<WorkOrder>
        done;  // Its kernel may be unloaded, which must wait for the lock's release.
    lock.lock();
    done.splice(done.end(), orders(), orders().begin());
    lock.unlock();
  }
}

void stop_for_exit() {
  {
    const std::scoped_lock lock(global_mutex(GlobalLock::Orders));
    exiting = true;
  }
  finish_background_builds(true);
}

/// `exit` destroys LLVM's static objects, so no build may be running by then. Some of those are
/// made later than any handler that we could register, but the exiting thread's own objects always
/// go first. The handler serves where this thread is not the one that exits.
struct MainThreadExit {
  ~MainThreadExit() {
    if (thread_id() == getpid()) finish_background_builds(true);
  }
};

void watch_for_exit() { thread_local const MainThreadExit watcher; }

const int fork_handler = [] {
  watch_for_exit();
  return pthread_atfork(nullptr, nullptr, [] { working = false; });
}();

}  // namespace

void build_in_background(const std::shared_ptr<KernelEntry>& entry,
                         const std::function<KernelRecipe()>& make_recipe) {
  watch_for_exit();
  const std::scoped_lock lock(global_mutex(GlobalLock::Orders));
  [[maybe_unused]] static const int exit_handler = std::atexit(stop_for_exit);
  if (exiting) return;
  if (std::ranges::find(orders(), entry, &WorkOrder::entry) == orders().end()) {
    orders().push_back({.entry = entry, .recipe = make_recipe()});
  }
  if (!working) working = start_thread("indexjit-build", work);
  if (!working) entry->failed = true;
}

void finish_background_builds(bool cancel) {
  // A condition variable would not survive a fork, and this wait is rare.
  for (; !is_builder; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
    std::list<WorkOrder> dropped;
    const std::scoped_lock lock(global_mutex(GlobalLock::Orders));
    if (cancel && !orders().empty()) {
      dropped.splice(dropped.end(), orders(), std::next(orders().begin(), working ? 1 : 0),
                     orders().end());
    }
    if (!working) return;
  }
}

}  // namespace indexjit
