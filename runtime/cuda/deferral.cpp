#include "runtime/cuda/deferral.h"

#include <unistd.h>

#include <bitset>
#include <set>

#include "compiler/ir/error.h"
#include "indexjit/deferred.h"
#include "runtime/system/locks.h"

namespace indexjit {
namespace cuda {
namespace {

constexpr int kGraphLedger = 0;

/// What a thread has deferred since it last waited.
struct Block {
  int depth = 0;
  Tickets tickets;
  std::map<int, int> ledgers;                ///< For each device.
  std::set<std::pair<int, void*>> captures;  ///< Devices and streams.
};

Block& own_block() {
  thread_local Block block;
  return block;
}

struct Shared {
  std::map<int, std::bitset<kLedgers>> taken;
  Tickets graph_tickets;
  std::set<int> graph_devices;
  pid_t graph_process = 0;  ///< A child of a fork can't use its parent's devices.
};

/// Never destroyed, since a block may end during exit.
Shared& unguarded() {
  static auto& shared = *new Shared;
  return shared;
}

auto with_shared(auto use) {
  const std::scoped_lock lock(global_mutex(GlobalLock::Loader));
  return use(unguarded());
}

int take_ledger(int device) {
  return with_shared([&](Shared& shared) {
    std::bitset<kLedgers>& taken = shared.taken[device];
    for (int ledger = kGraphLedger + 1; ledger < kLedgers; ++ledger) {
      if (taken[ledger]) continue;
      taken[ledger] = true;
      return ledger;
    }
    fail(ErrorKind::Runtime, "at most ", kLedgers - 1,
         " threads can defer errors on a device at once");
  });
}

/// Reads a ledger and leaves it empty. The device's context is current.
Failure empty_ledger(Failure* ledger) {
  constexpr const char* kAction = "read the deferred errors";
  Failure failure;
  const Result copied = api().download_async(&failure, ledger, sizeof failure, nullptr);
  check(api().synchronize_stream(nullptr), kAction);
  check(copied, kAction);
  if (failure.time == kUnset) return {};  // Another thread's replay may be entering one.
  check(api().fill_async(ledger, 0xff, sizeof failure, nullptr), kAction);
  check(api().synchronize_stream(nullptr), kAction);
  return failure;
}

/// The device has been waited for.
Failure first_failure(int device, const Block& block, bool has_graphs) {
  const Gpu& own = gpu(device);
  const Current current(own);
  const Failure of_graphs =
      has_graphs ? with_shared([&](Shared&) { return empty_ledger(own.ledgers + kGraphLedger); })
                 : Failure{};
  const auto ledger = block.ledgers.find(device);
  if (ledger == block.ledgers.end()) return of_graphs;
  const Failure of_calls = empty_ledger(own.ledgers + ledger->second);
  with_shared([&](Shared& shared) { shared.taken[device][ledger->second] = false; });
  return of_graphs.time < of_calls.time ? of_graphs : of_calls;
}

/// If a wait fails, as it does during a capture, `pending` is kept for the next block.
void raise_first_failure(Block& pending) {
  const std::set<int> with_graphs = with_shared([](const Shared& shared) {
    const bool usable = !shared.graph_devices.empty() && shared.graph_process == getpid();
    return usable ? shared.graph_devices : std::set<int>();
  });
  std::set<int> devices = with_graphs;
  for (const auto& [device, _] : pending.ledgers) devices.insert(device);
  for (const int device : devices) {  // As a whole, since a graph may be replayed on any stream.
    const Current current(gpu(device));
    check(api().synchronize_context(), "finish the calls whose errors were deferred");
  }
  const Block block = std::exchange(pending, {});
  Failure first;
  for (const int device : devices) {
    const Failure own = first_failure(device, block, with_graphs.contains(device));
    if (first.ticket == kUnset) first = own;
  }
  if (first.ticket == kUnset) return;
  std::shared_ptr<const Suspects> suspects = block.tickets.find(first.ticket);
  if (!suspects)
    suspects = with_shared([&](Shared& shared) { return shared.graph_tickets.find(first.ticket); });
  raise_failure(suspects.get(), first);
}

}  // namespace

bool defers_errors() { return own_block().depth > 0; }

void defer(const Gpu& gpu, const std::shared_ptr<const Suspects>& suspects, bool capturing,
           Context& context) {
  context.clock = &gpu.ledgers[kLedgers].time;
  if (capturing) {
    with_shared([&](Shared& shared) {
      shared.graph_tickets.add(suspects);
      shared.graph_devices.insert(gpu.index);
      shared.graph_process = getpid();
    });
    context.ledger = gpu.ledgers + kGraphLedger;
    return;
  }
  Block& block = own_block();
  block.tickets.add(suspects);
  if (!block.ledgers.contains(gpu.index)) block.ledgers.emplace(gpu.index, take_ledger(gpu.index));
  context.ledger = gpu.ledgers + block.ledgers[gpu.index];
}

void note_capture(const Gpu& gpu, void* stream) { own_block().captures.emplace(gpu.index, stream); }

}  // namespace cuda

void detail::begin_deferred_errors() { ++cuda::own_block().depth; }

void detail::end_deferred_errors() {
  cuda::Block& block = cuda::own_block();
  if (block.depth == 0) fail(ErrorKind::Value, "this thread has begun no block of deferred errors");
  if (--block.depth > 0) return;
  // A wait would spoil the capture. Whatever the block has deferred is left for the next one.
  for (const auto& [device, stream] : std::exchange(block.captures, {})) {
    if (cuda::is_capturing({DeviceType::Cuda, static_cast<std::int16_t>(device)}, stream)) return;
  }
  cuda::raise_first_failure(block);
}

}  // namespace indexjit
