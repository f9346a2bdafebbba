#include "templates/driver/choose.h"

#include "templates/driver/support.h"

namespace indexjit::driver {
namespace {

constexpr int64_t kMicrosecond = 1'000'000;

/// A piece shorter than this gains less from another thread than handing it over costs.
constexpr int64_t kPieceCost = 5 * kMicrosecond / 2;
/// The same for a piece that needs a private copy, or a scan of all keys.
constexpr int64_t kShareCost = 24 * kMicrosecond;
/// Spare pieces let the threads that are running take over from one that is late.
constexpr int64_t kPiecesPerThread = 8;
/// Below this, sampling and merging cost more than the stalls that they remove.
constexpr int64_t kMinReordered = 4096;
/// A window of the sample costs as much as a hundred updates.
constexpr int64_t kPositionsPerWindow = 4096;
/// Each log must sum this many positions to repay setting it up and merging it.
constexpr int64_t kLogPositions = 16384;
/// With this many independent slices, threads need no private memory.
constexpr int64_t kManySlices = 8;
/// The runs of shorter slices overlap in the CPU.
constexpr int64_t kMinRunSlice = 256;
/// Each private copy must take this many updates per element to repay filling and merging it.
constexpr int64_t kUpdatesPerCopy = 16;
/// Larger private copies fall out of a core's cache.
constexpr int64_t kMaxPrivateBytes = int64_t{2} << 20;
constexpr int64_t kMaxCopies = 16;
constexpr int64_t kMaxLogs = 64;
constexpr int kStallingKeys = 8;
/// From these sizes on, a copy and its source outgrow a core's own cache, and the shared one.
constexpr int64_t kFetchedBytes = int64_t{1} << 20;
constexpr int64_t kStreamedBytes = int64_t{12} << 20;
/// Narrow rows that stay in cache are added faster than their owner can be found.
constexpr int64_t kMinOwnedBytes = int64_t{1} << 20;

bool allows(const Facts& facts, Strategy strategy) {
  return (facts.strategies & bit(strategy)) != 0;
}

bool has_many_slices(const Facts& facts) {
  return facts.tile != 0 || facts.positions / facts.slice >= kManySlices;
}

bool may_reorder(const Facts& facts) {
  return facts.positions >= kMinReordered && !has_many_slices(facts);
}

/// Adds within a run wait for each other, however many slices there are.
bool may_sum_runs(const Facts& facts) {
  return allows(facts, Strategy::Runs) && facts.positions >= kMinReordered &&
         (facts.slice >= kMinRunSlice || !has_many_slices(facts));
}

int64_t power_of_two_below(int64_t n) {
  return n < 2 ? 1 : int64_t{1} << (63 - __builtin_clzll(n));
}

Choice choose_in_order(const Facts& facts) {
  if (allows(facts, Strategy::Grouped)) {
    return {Strategy::Grouped, 1, "each element is summed in float32 and rounded once"};
  }
  if (facts.slice == 1) return {Strategy::Direct, 1, "no two points meet in the destination"};
  if (facts.tile != 0) return {Strategy::Direct, 1, "tiles of columns are independent"};
  if (has_many_slices(facts)) return {Strategy::Direct, 1, "the leading axes are independent"};
  if (allows(facts, Strategy::Owned) && useful_owners(facts, 2) > 1) {
    return {Strategy::Owned, 1, "destinations are spread out, so threads can own ranges of them"};
  }
  return {Strategy::Direct, 1, "the job is too small, or its destination too narrow, to share"};
}

}  // namespace

bool take_sample(const Job& job, const Context& context, Sample& sample) {
  const Kernel keys = kernel(job, context, Part::Keys);
  const int64_t positions = job.facts.positions;
  const int64_t windows =
      clamp(positions / kPositionsPerWindow, 4, Sample::kMaxKeys / Sample::kWindow);
  const int64_t stratum = positions / windows;
  const int64_t length = min(Sample::kWindow, stratum);
  for (int64_t window = 0; window < windows; ++window) {
    // A scrambled start within each stratum keeps periodic indices from fooling every window.
    const uint64_t scrambled = static_cast<uint64_t>(window + 1) * kHotMultiplier >> 20;
    const int64_t begin =
        window * stratum + static_cast<int64_t>(scrambled % (stratum - length + 1));
    Piece piece{.begin = begin, .end = begin + length, .keys = sample.keys + sample.size};
    if (keys(&job, context.arrays, &piece) < 0) return false;
    sample.size += static_cast<int>(length);
  }
  return true;
}

Statistics summarise(const Sample& sample) {
  constexpr int kBits = 10;
  uint16_t first_seen[1 << kBits] = {};  // One more than an index into the sample.
  Statistics statistics{.sampled = sample.size};
  for (int at = 0; at < sample.size; ++at) {
    const int64_t key = sample.keys[at];
    if (at % Sample::kWindow != 0 && key == sample.keys[at - 1]) continue;
    ++statistics.runs;
    uint64_t slot = hash(key, kBits);
    while (first_seen[slot] != 0 && sample.keys[first_seen[slot] - 1] != key) {
      slot = (slot + 1) % (1 << kBits);
    }
    if (first_seen[slot] == 0) ++statistics.distinct;
    first_seen[slot] = static_cast<uint16_t>(at + 1);
  }
  return statistics;
}

bool wants_statistics(const Facts& facts) {
  return static_cast<Hint>(facts.hint) == Hint::Auto &&
         (may_sum_runs(facts) || (may_reorder(facts) && allows(facts, Strategy::Hot)));
}

Choice choose(const Facts& facts, const Statistics& statistics) {
  if (facts.positions < kMinReordered) return choose_general(facts);
  const auto hint = static_cast<Hint>(facts.hint);
  const bool sampled = statistics.sampled > 0;
  const int64_t pieces = power_of_two_below(
      min(min(facts.cost / kPieceCost, facts.positions / kLogPositions), kMaxLogs));
  // Windows start one run each, so this asks that runs be twice as long as a window.
  const bool long_runs = statistics.runs * Sample::kWindow * 2 <= statistics.sampled * 3;
  if (may_sum_runs(facts) && (sampled ? long_runs : hint == Hint::Sorted)) {
    return {Strategy::Runs, pieces, "equal indices come in long runs"};
  }
  // On one thread, only adds that wait for each other make summing in order the slower way.
  const bool few = statistics.distinct * 3 <= statistics.runs &&
                   (pieces > 1 || statistics.distinct <= kStallingKeys);
  if (may_reorder(facts) && allows(facts, Strategy::Hot) &&
      (sampled ? few : hint == Hint::Frequent)) {
    return {Strategy::Hot, pieces, "a few destinations take most of the updates"};
  }
  return choose_general(facts);
}

Choice choose_general(const Facts& facts) {
  if (!allows(facts, Strategy::Private) || facts.positions < kMinReordered)
    return choose_in_order(facts);
  const int64_t elements = facts.span / facts.item_size;
  const int64_t updates = facts.positions * facts.width;
  const int64_t copies = power_of_two_below(
      min(min(updates / (elements * kUpdatesPerCopy), facts.cost / kShareCost), kMaxCopies));
  if (may_reorder(facts) && copies > 1 && elements * facts.accumulator_size <= kMaxPrivateBytes) {
    return {Strategy::Private, copies, "the destination is small beside the update"};
  }
  // A strided row gains nothing from vectors after the sort.
  const int64_t sorted = facts.tile != 0 ? updates : facts.positions;
  if (allows(facts, Strategy::Grouped) && elements / kElementsPerSortedUpdate <= sorted) {
    return {Strategy::Private, copies, "a float32 copy of the destination costs less than sorting"};
  }
  return choose_in_order(facts);
}

Traffic traffic_of(const Facts& facts, bool distinct) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(facts.positions, facts.width * facts.item_size, &bytes))
    bytes = INT64_MAX;
  if (bytes < kFetchedBytes) return Traffic::Cached;
  return distinct && min(bytes, facts.span) >= kStreamedBytes ? Traffic::Streamed
                                                              : Traffic::Fetched;
}

int64_t useful_pieces(int64_t cost, int64_t threads) {
  if (threads == 1 || cost < 4 * kPieceCost) return 1;
  return min(cost / kPieceCost, threads * kPiecesPerThread);
}

int64_t useful_owners(const Facts& facts, int64_t threads) {
  const int64_t row_bytes = facts.width * facts.item_size;
  if (facts.span < kMinOwnedBytes && row_bytes < 64) return 1;
  // Every owner scans every key, so narrow rows stop gaining from more threads early.
  const int64_t owners =
      clamp(min(facts.cost / kShareCost, 8 + row_bytes / 16), 1, min(threads, 64));
  return facts.positions / facts.slice >= owners ? 1 : owners;  // Slices need no scan.
}

}  // namespace indexjit::driver
