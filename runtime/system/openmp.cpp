#include "runtime/system/openmp.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <sstream>
#include <string>

#include "runtime/system/threads.h"

namespace indexjit {
namespace {

/// GNU OpenMP would wait for ever in a forked child, for threads that only the parent has.
std::atomic<bool> has_forked{false};
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { has_forked = true; });

/// Whether the process may be the child of a fork from before indexjit was loaded.
bool may_be_forked() {
  constexpr unsigned kForkedWithoutExec = 0x40;  // Linux's PF_FORKNOEXEC.
  constexpr int kFieldsBeforeFlags = 6;          // After the command's name.
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < kFieldsBeforeFlags; ++field) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  // A kernel that only imitates Linux may report no flags at all.
  return flags == 0 || (flags & kForkedWithoutExec) != 0;
}

/// LLVM's and Intel's runtimes have GNU's entry point too.
struct Runtime {
  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);
  Parallel* parallel = openmp<Parallel>("GOMP_parallel");
  int (*max_threads)() = openmp<int()>("omp_get_max_threads");
  int (*in_parallel)() = openmp<int()>("omp_in_parallel");
  int (*thread_number)() = openmp<int()>("omp_get_thread_num");
  bool usable = parallel != nullptr && max_threads != nullptr && in_parallel != nullptr &&
                thread_number != nullptr && !may_be_forked();
};

}  // namespace

void* openmp_symbol(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  for (const char* library : {"libgomp.so.1", "libomp.so", "libiomp5.so"}) {
    void* handle = found == nullptr ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (handle != nullptr) found = dlsym(handle, name);
  }
  return found;
}

bool run_in_openmp_team(int threads, void (*body)(void*, int), void* data) {
  // Any other thread would get a further team of its own.
  thread_local const bool is_main = thread_id() == getpid();
  if (has_forked || !is_main) return false;
  static const Runtime runtime;
  if (!runtime.usable || runtime.max_threads() < threads || runtime.in_parallel() != 0)
    return false;
  auto member = [&] { body(data, runtime.thread_number()); };
  // The whole team, since GNU OpenMP ends the threads that a region leaves out.
  runtime.parallel([](void* closure) { (*static_cast<decltype(member)*>(closure))(); }, &member, 0,
                   0);
  return true;
}

}  // namespace indexjit
