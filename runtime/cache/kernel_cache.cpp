#include "runtime/cache/kernel_cache.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <unordered_map>

#include "compiler/ir/error.h"
#include "indexjit/indexjit.h"
#include "runtime/cache/background.h"
#include "runtime/cache/build_id.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/system/locks.h"
#include "runtime/system/log.h"
#include "runtime/system/memory.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

struct Table {
  using Entries = std::list<std::shared_ptr<KernelEntry>>;
  Entries by_use;  ///< The most recently found first.
  std::unordered_map<std::string_view, Entries::iterator> by_signature;
};

/// The caller holds GlobalLock::KernelTable. Never destroyed, since threads may run during exit.
Table& table() {
  static Table* instance = nullptr;
  if (instance == nullptr) instance = new Table;
  return *instance;
}

/// Threads count their hits on different cache lines. The first few have one of the first half to
/// themselves, and need no locked instruction. So the counts are never reset.
struct alignas(64) HitCounter {
  std::atomic<std::uint64_t> count{0};
};
constexpr std::size_t kOwnCounters = 32;
std::array<HitCounter, 2 * kOwnCounters> hits;
std::atomic<std::uint64_t> compiles{0}, disk_hits{0}, hits_at_clear{0};

std::uint64_t all_hits() {
  std::uint64_t sum = 0;
  for (const HitCounter& counter : hits) sum += counter.count;
  return sum;
}

/// Null if there is no entry, or one that the back end refuses.
std::shared_ptr<void> load_from(const DiskCache& disk, std::string_view key,
                                const KernelRecipe& recipe) {
  const std::optional<std::string> binary = disk.find(key);
  try {
    return binary ? recipe.load(*binary) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

/// Trimming scans the folder, so a process does it with its first entry and then after each
/// sixteenth of a limit.
void store_in(DiskCache& disk, std::string_view key, std::string_view binary) {
  static DiskUsage since_trim = kDiskCacheLimit;
  disk.store(key, binary);
  std::unique_lock lock(global_mutex(GlobalLock::KernelTable));
  since_trim = {since_trim.entries + 1, since_trim.bytes + binary.size()};
  if (since_trim.entries > kDiskCacheLimit.entries / 16 ||
      since_trim.bytes > kDiskCacheLimit.bytes / 16) {
    since_trim = {};
    lock.unlock();
    disk.trim(kDiskCacheLimit);
  }
}

}  // namespace

std::shared_ptr<KernelEntry> find_kernel(std::string signature) {
  std::shared_ptr<KernelEntry> evicted;  // Unloaded only after the lock is released.
  const std::scoped_lock lock(global_mutex(GlobalLock::KernelTable));
  auto& [by_use, by_signature] = table();
  if (const auto found = by_signature.find(signature); found != by_signature.end()) {
    by_use.splice(by_use.begin(), by_use, found->second);
    return by_use.front();
  }
  Table::Entries added{std::make_shared<KernelEntry>()};
  added.front()->signature = std::move(signature);
  by_signature.emplace(added.front()->signature, added.begin());
  by_use.splice(by_use.begin(), added);
  if (by_use.size() > kMaxKernels) {
    evicted = std::move(by_use.back());
    by_signature.erase(evicted->signature);
    by_use.pop_back();
  }
  return by_use.front();
}

void* build_kernel(KernelEntry& entry, const KernelRecipe& recipe) {
  const bool logged = logs(LogLevel::Info);
  std::optional<Compiling> compiling(std::in_place);
  std::unique_lock lock(entry.building);
  if (void* code = entry.code.load()) return code;
  const auto start = std::chrono::steady_clock::now();
  const std::string folder = build_id().empty() ? "" : disk_cache_folder();
  DiskCache disk(folder, DiskCache::Missing::Create);
  const std::string key = text(build_id(), recipe.toolchain(), "\n", entry.signature);
  entry.owner = load_from(disk, key, recipe);
  const bool from_disk = entry.owner != nullptr;
  if (!from_disk) {
    const std::string binary = recipe.compile();
    entry.owner = recipe.load(binary);
    store_in(disk, key, binary);
  }
  entry.code = entry.owner.get();
  ++(from_disk ? disk_hits : compiles);
  lock.unlock();
  compiling.reset();
  if (!disk.problem().empty()) {
    log(LogLevel::Warning, text("can't write to the disk cache ", folder, ": ", disk.problem()));
  }
  if (logged) {
    const auto took = std::chrono::steady_clock::now() - start;
    log(LogLevel::Info, text(from_disk ? "loaded from disk in " : "compiled in ",
                             took / std::chrono::microseconds(1), " us: ", recipe.description));
  }
  return entry.code;
}

[[gnu::hot]] void count_hit() {
  static std::atomic<std::size_t> threads_seen{0};
  thread_local HitCounter* own = nullptr;
  HitCounter* counter = own;
  if (counter == nullptr) [[unlikely]] {
    const std::size_t number = threads_seen++;
    own = counter = &hits[number < kOwnCounters ? number : kOwnCounters + number % kOwnCounters];
  }
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (counter < &hits[kOwnCounters])
    return counter->count.store(counter->count.load(kRelaxed) + 1, kRelaxed);
  counter->count.fetch_add(1, kRelaxed);
}

CacheInfo cache_info() {
  CacheInfo info{.compiles = compiles, .disk_hits = disk_hits};
  const std::uint64_t earlier = hits_at_clear;
  info.hits = all_hits() - earlier;
  const std::scoped_lock lock(global_mutex(GlobalLock::KernelTable));
  info.kernels = std::ranges::count_if(table().by_use,
                                       [](const auto& entry) { return entry->code != nullptr; });
  return info;
}

void cache_clear(bool disk) {
  finish_background_builds(true);
  if (disk) DiskCache(disk_cache_folder(), DiskCache::Missing::Leave).clear();
  Table dropped;
  {
    const std::scoped_lock lock(global_mutex(GlobalLock::KernelTable));
    std::swap(dropped, table());
  }
  ++settings_epoch;
  compiles = 0;
  disk_hits = 0;
  hits_at_clear = all_hits();
  drop_recycled_blocks();
}

}  // namespace indexjit
