/* Calls an exported kernel in a loop, with one of two parallel-fors. exported.py builds this with
 * ARRAYS as the kernel's first arguments. */
#include <omp.h>
#include <stdatomic.h>

#include "kernel.h"

typedef void (*Task)(void* closure, int64_t index);

static void by_openmp(void* user, int64_t count, Task task, void* closure) {
#pragma omp parallel for schedule(static) num_threads(*(int*)user)
  for (int64_t i = 0; i < count; ++i) task(closure, i);
}

/* Threads that spin between calls, as the JIT's do. A null task ends them. */
static struct {
  _Alignas(64) atomic_long round;
  Task task;
  void* closure;
  int64_t count;
  _Alignas(64) atomic_int busy;
} team;

static void do_share(int member, int members) {
  for (int64_t i = team.count * member / members; i < team.count * (member + 1) / members; ++i) {
    team.task(team.closure, i);
  }
}

static void by_team(void* user, int64_t count, Task task, void* closure) {
  const int members = *(int*)user;
  team.task = task;
  team.closure = closure;
  team.count = count;
  team.busy = members - 1;
  ++team.round;
  do_share(0, members);
  while (team.busy > 0) continue;
}

static void serve(int member, int members) {
  for (long round = 1;; ++round) {
    while (team.round < round) continue;
    if (team.task == NULL) return;
    do_share(member, members);
    --team.busy;
  }
}

static int call(int calls, const kernel_options* options, void** arrays, int64_t n) {
  int status = 0;
  while (calls-- > 0) status |= kernel(ARRAYS, n, options);
  return status;
}

int repeat(int calls, int threads, bool spin, void** arrays, int64_t n) {
  const kernel_options options = {sizeof options, spin ? by_team : by_openmp, &threads, threads};
  if (!spin) return call(calls, &options, arrays, n);
  int status = 0;
  team.round = 0;
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() > 0) {
    serve(omp_get_thread_num(), omp_get_num_threads());
  } else {
    threads = omp_get_num_threads();
    status = call(calls, &options, arrays, n);
    team.task = NULL;
    ++team.round;
  }
  return status;
}
