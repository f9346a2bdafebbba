#include "templates/cpu/sample.h"

#include "templates/cpu/support.h"

namespace indexjit::cpu {
namespace {

/// A window costs as much as a hundred updates, so there is one for each so many elements. Sums of
/// halves are slower, and have more to gain from a pattern.
constexpr int64_t kElementsPerWindow = 2048;
constexpr int64_t kHalvesPerWindow = 512;
/// Wide rows run in vectors, of which each counts as one element.
constexpr int64_t kElementsPerVector = 8;
constexpr int64_t kMinWindows = 4;
/// The keys of a clustered window lie within this fraction of the whole sample's.
constexpr int64_t kClusterFraction = 8;

/// A key with fewer runs in the sample may owe its count to their length.
constexpr int kMinDominantRuns = 3;

struct Interval {
  int64_t low = INT64_MAX, high = INT64_MIN;

  [[nodiscard]] int64_t length() const { return low < high ? high - low : 0; }
};

Interval interval_of(const int64_t* keys, int count) {
  Interval interval;
  for (int at = 0; at < count; ++at) {
    if (keys[at] != kNoKey) interval = {min(interval.low, keys[at]), max(interval.high, keys[at])};
  }
  return interval;
}

bool is_sorted(const Sample& sample) {
  int64_t previous = kNoKey;
  for (int at = 0; at < sample.size; ++at) {
    if (sample.keys[at] != kNoKey && sample.keys[at] < previous) return false;
    previous = max(previous, sample.keys[at]);
  }
  return true;
}

/// Whether nearly all windows are narrow, and follow each other in one direction.
bool is_clustered(const Sample& sample, int64_t whole) {
  const int windows = sample.size / sample.window;
  int wide = 0;
  int rises = 0;
  int64_t previous = INT64_MIN;
  for (int first = 0; first < sample.size; first += sample.window) {
    const Interval own = interval_of(sample.keys + first, sample.window);
    wide += own.length() > whole / kClusterFraction ? 1 : 0;
    rises += first > 0 && own.low > previous ? 1 : 0;
    previous = own.low;
  }
  return whole > 0 && wide * 8 <= windows && min(rises, windows - 1 - rises) * 8 <= windows;
}

}  // namespace

bool take_sample(const Job& job, const Context& context, Sample& sample) {
  const Kernel keys = kernel(job, context, Part::Keys);
  const int64_t positions = job.facts.positions;
  const int64_t each = allows(job.facts, Strategy::Grouped) ? kHalvesPerWindow : kElementsPerWindow;
  const int64_t width = job.facts.width;
  const int64_t weight = max(min(width, kElementsPerVector), width / kElementsPerVector);
  const int64_t windows = min(positions, clamp(times(positions, weight) / each, kMinWindows,
                                               Sample::kMaxKeys / Sample::kWindow));
  const int64_t stratum = positions / windows;
  const int64_t length = min(Sample::kWindow, stratum);
  sample.window = static_cast<int>(length);
  for (int64_t window = 0; window < windows; ++window) {
    // A scrambled start within each stratum keeps periodic indices from fooling every window.
    const uint64_t scrambled = static_cast<uint64_t>(window + 1) * kHashMultiplier >> 20;
    const int64_t begin =
        window * stratum + static_cast<int64_t>(scrambled % (stratum - length + 1));
    Piece piece{.begin = begin, .end = begin + length, .keys = sample.keys + sample.size};
    if (keys(&job, context.arrays, &piece) < 0) return false;
    sample.size += sample.window;
  }
  return true;
}

Statistics summarise(const Sample& sample) {
  constexpr int kBits = 10;
  uint16_t first_seen[1 << kBits] = {};  // One more than an index into the sample.
  // For the first of each key in the sample, how many keys and runs have it.
  uint16_t counts[Sample::kMaxKeys] = {};
  uint16_t runs[Sample::kMaxKeys] = {};
  const Interval whole = interval_of(sample.keys, sample.size);
  Statistics statistics{.sampled = sample.size,
                        .windows = sample.size / sample.window,
                        .lowest = whole.low,
                        .highest = whole.high,
                        .sorted = is_sorted(sample),
                        .clustered = is_clustered(sample, whole.length())};
  int skipped = 0;
  for (int at = 0; at < sample.size; ++at) skipped += sample.keys[at] == kNoKey ? 1 : 0;
  if (2 * skipped > sample.size) {  // Those would pass for one hot key in long runs.
    statistics.distinct = statistics.runs = statistics.lone_runs = sample.size;
    statistics.heaviest = 1;
    return statistics;
  }
  for (int at = 0, window_end = 0; at < sample.size; ++at) {
    const int64_t key = sample.keys[at];
    uint64_t slot = hash(key, kBits);
    while (first_seen[slot] != 0 && sample.keys[first_seen[slot] - 1] != key) {
      slot = (slot + 1) % (1 << kBits);
    }
    if (first_seen[slot] == 0) first_seen[slot] = static_cast<uint16_t>(at + 1);
    const int first = first_seen[slot] - 1;
    ++counts[first];
    runs[first] += at == window_end || key != sample.keys[at - 1] ? 1 : 0;
    if (at == window_end) window_end += sample.window;
  }
  for (int first = 0; first < sample.size; first += sample.window) {
    int at = first + 1;
    while (at < first + sample.window && sample.keys[at] == sample.keys[first]) ++at;
    statistics.whole_windows += at == first + sample.window ? 1 : 0;
  }
  for (int at = 0; at < sample.size; ++at) {
    statistics.distinct += counts[at] != 0 ? 1 : 0;
    statistics.runs += runs[at];
    statistics.lone_runs += runs[at] == 1 ? 1 : 0;
    statistics.paired_keys += runs[at] == 2 ? 1 : 0;
    statistics.heaviest = static_cast<int>(max(statistics.heaviest, counts[at]));
    const bool leads = sample.keys[at] != kNoKey && runs[at] >= kMinDominantRuns &&
                       counts[at] > statistics.dominance;
    statistics.runner_up =
        static_cast<int>(max(statistics.runner_up, leads ? statistics.dominance : counts[at]));
    if (!leads) continue;
    statistics.dominance = counts[at];
    statistics.dominant = sample.keys[at];
  }
  return statistics;
}

}  // namespace indexjit::cpu
