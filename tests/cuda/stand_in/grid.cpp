#include "tests/cuda/stand_in/grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <numeric>
#include <random>
#include <utility>

#include "tests/cuda/stand_in/fault.h"
#include "tests/cuda/stand_in/memory.h"

// NOLINTBEGIN(readability-identifier-naming, *-reserved-identifier): CUDA's and GCC's names.
struct StandInIndex {
  unsigned x;
};
extern "C" {
__attribute__((visibility("default"))) StandInIndex threadIdx, blockIdx, blockDim, gridDim;
__attribute__((visibility("default"))) unsigned stand_in_warp;
}

namespace stand_in {
namespace {

constexpr std::size_t kStack = 1 << 18;
constexpr unsigned kMaxWarp = 64;

enum class State : std::uint8_t { Ready, AtExchange, AtBarrier, Done };

/// Fibers switch with `_longjmp`, which unlike `swapcontext` makes no system call.
struct Fiber {
  bool made = false;
  std::jmp_buf start, resume;
  bool started = false;
  State state = State::Ready;
  int line = 0;
  unsigned value = 0;
};

struct Exchange {
  std::array<unsigned, kMaxWarp> values;
  unsigned long long votes;
};

char* const stacks = static_cast<char*>(mmap(nullptr, kStack* kMaxThreads, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
std::array<Fiber, kMaxThreads> fibers;
std::jmp_buf scheduler;
Exchange exchange;
const Grid* running = nullptr;
const char* complaint = nullptr;
std::uint64_t traffic = 0;
std::mt19937_64 generator;  // NOLINT(*-random-generator-seed, cert-*): schedules are repeatable.

[[gnu::noinline]] void yield(State state, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  fiber.line = line;
  if (_setjmp(fiber.resume) == 0) _longjmp(scheduler, 1);
}

void abandon(const char* reason) {
  complaint = reason;
  _longjmp(scheduler, 1);
}

void fiber_main() {
  _setjmp(fibers[threadIdx.x].start);
  running->function.module->call(running->function.address, running->parameters.data());
  yield(State::Done, 0);
}

[[gnu::noinline]] void make_fiber(unsigned thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks + thread * kStack, .ss_size = kStack};
  makecontext(&context, fiber_main, 0);
  fibers[thread].made = true;
  setcontext(&context);
}

[[gnu::noinline]] void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler) != 0) return;
  Fiber& fiber = fibers[threadIdx.x];
  const bool started = std::exchange(fiber.started, true);
  if (!fiber.made) make_fiber(threadIdx.x);
  _longjmp(started ? fiber.resume : fiber.start, 1);
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, generator);
  return order;
}

bool agree(std::span<const Fiber> group) {
  return std::ranges::all_of(
      group, [&](const Fiber& f) { return f.state == group[0].state && f.line == group[0].line; });
}

/// Until its lanes have ended or reached a barrier.
void run_warp(unsigned first, unsigned count) {
  const std::span<Fiber> lanes(&fibers[first], count);
  const std::vector<unsigned> order = shuffled(count);
  for (;;) {
    for (const unsigned lane : order) {
      resume(first + lane);
      if (complaint != nullptr) throw Fault{kLaunchFailed, std::exchange(complaint, nullptr)};
    }
    if (std::ranges::find(lanes, State::AtExchange, &Fiber::state) == lanes.end()) return;
    require(count == running->warp && agree(lanes), kLaunchFailed,
            "not every lane in the mask reached the same shuffle");
    exchange.votes = 0;
    for (unsigned lane = 0; lane < count; ++lane) {
      exchange.values[lane] = lanes[lane].value;
      if (lanes[lane].value != 0) exchange.votes |= 1ULL << lane;
    }
  }
}

void run_block(const Grid& grid) {
  const std::span<Fiber> threads(fibers.data(), grid.threads);
  for (Fiber& fiber : threads) fiber.started = false;
  std::ranges::fill(grid.function.module->shared, static_cast<char>(generator() | 1));
  do {
    for (const unsigned warp : shuffled((grid.threads + grid.warp - 1) / grid.warp)) {
      run_warp(warp * grid.warp, std::min(grid.warp, grid.threads - warp * grid.warp));
    }
    require(agree(threads), kLaunchFailed, "not every thread reached the same barrier");
  } while (threads[0].state != State::Done);
}

bool within(const char* address, std::span<const char> range) {
  return address >= range.data() && address < range.data() + range.size();
}

void check_access(const char* address, std::size_t bytes) {
  const Module& module = *running->function.module;
  if (within(address, {stacks + threadIdx.x * kStack, kStack}) || within(address, module.image) ||
      within(address, running->parameters)) {
    return;
  }
  if (is_allocated(address, bytes, module.device)) {
    traffic += bytes;
    return;
  }
  const std::array<const void*, 5> built_in{&threadIdx, &blockIdx, &blockDim, &gridDim,
                                            &stand_in_warp};
  if (std::ranges::find(built_in, address) != built_in.end() ||
      within(address, {reinterpret_cast<char*>(&exchange), sizeof exchange})) {
    return;
  }
  abandon("a kernel accessed memory outside any allocation");
}

}  // namespace

void run_grid(const Grid& grid) {
  require(grid.function.module->loaded, kLaunchFailed, "a queued kernel's module was unloaded");
  running = &grid;
  blockDim.x = grid.threads;
  gridDim.x = grid.blocks;
  stand_in_warp = grid.warp;
  for (const unsigned block : shuffled(grid.blocks)) {
    blockIdx.x = block;
    run_block(grid);
  }
}

std::uint64_t bytes_accessed() { return traffic; }

void seed_schedule(std::uint64_t seed) { generator.seed(seed); }

STAND_IN_API void stand_in_barrier(int line) { yield(State::AtBarrier, line); }

STAND_IN_API const unsigned* stand_in_exchange(int line, unsigned long long mask, unsigned value) {
  if (mask != ~0ULL >> (64 - stand_in_warp)) abandon("a shuffle's mask is not the whole warp");
  fibers[threadIdx.x].value = value;
  yield(State::AtExchange, line);
  return exchange.values.data();
}

STAND_IN_API unsigned long long stand_in_ballot(int line, unsigned long long mask, bool vote) {
  stand_in_exchange(line, mask, vote ? 1 : 0);
  return exchange.votes;
}

// GCC's address sanitizer calls these for each load and store.
#define STAND_IN_ACCESS(bytes)                                                                \
  STAND_IN_API void __asan_load##bytes##_noabort(const char* at) { check_access(at, bytes); } \
  STAND_IN_API void __asan_store##bytes##_noabort(const char* at) { check_access(at, bytes); }
STAND_IN_ACCESS(1)
STAND_IN_ACCESS(2)
STAND_IN_ACCESS(4)
STAND_IN_ACCESS(8)
STAND_IN_ACCESS(16)
STAND_IN_API void __asan_loadN_noabort(const char* at, std::size_t n) { check_access(at, n); }
STAND_IN_API void __asan_storeN_noabort(const char* at, std::size_t n) { check_access(at, n); }
STAND_IN_API void __asan_handle_no_return() {}
// NOLINTEND(readability-identifier-naming, *-reserved-identifier)

}  // namespace stand_in
