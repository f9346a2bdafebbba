#include "templates/cpu/reach.h"

#include "templates/cpu/support.h"

namespace indexjit::cpu {
namespace {

/// The sample has so many windows, spread over the segments, of so many each.
constexpr int64_t kWindows = 8, kWindow = 16;
/// Picoseconds for a row in the usual loop, and for that loop's start.
constexpr int64_t kRowCost = 220, kSegmentCost = 1000;
/// For scalars: bringing a segment's lanes together; and that with the start of a loop over its
/// vectors.
constexpr int64_t kFinishCost = 700, kLongSegmentCost = 2700;
constexpr int64_t kMostReachedVectors = 4;
/// Branches that a repeated call would learn count for so much less, since not every call repeats.
constexpr int64_t kLearnedFraction = 8;

/// Where rows are buffered both ways work each out, which leaves only the buffer to count.
int64_t cost_within_reach(const Facts& facts, int64_t reach, int64_t length) {
  return kSegmentCost / 2 + facts.short_row_cost * (reach + facts.buffers_rows * length);
}

int64_t usual_cost(const Facts& facts, int64_t length) {
  return kSegmentCost + (facts.buffers_rows != 0 ? 0 : kRowCost * length);
}

/// The lengths of the segments in each window. One that is over `most` counts as one more.
struct Lengths {
  Lengths(const Facts& facts, const Context& context, int64_t most)
      : window(min(kWindow, facts.segments / kWindows)) {
    for (int64_t index = 0; index < kWindows; ++index) {
      for (int64_t at = 0, segment = facts.segments / kWindows * index; at < window;
           ++at, ++segment) {
        const uint64_t distance =
            static_cast<uint64_t>(segment_start(facts, context, segment + 1)) -
            static_cast<uint64_t>(segment_start(facts, context, segment));
        windows[index][at] =
            distance <= static_cast<uint64_t>(most) ? static_cast<int64_t>(distance) : most + 1;
      }
    }
  }

  int64_t window;
  int64_t windows[kWindows][kWindow];
};

int64_t reach_of_rows(const Facts& facts, const Context& context) {
  const int64_t miss = context.tuning->mispredicted_cost;
  constexpr int64_t kTooLong = kMostReach + 1;
  const Lengths sample(facts, context, kMostReach);
  int64_t counts[kTooLong + 1] = {};  // For each length.
  int64_t least = 0;                  // So far, that of the usual loop alone.
  for (const auto& lengths : sample.windows) {
    for (int64_t at = 0; at < sample.window; ++at) {
      const int64_t length = lengths[at];
      const bool unforeseen = length == kTooLong || (at > 0 && length != lengths[at - 1]);
      least += usual_cost(facts, length) + (unforeseen ? miss : 0);
      ++counts[length];
    }
  }
  int64_t best = 0;
  for (int64_t reach = kReachStep; reach <= kMostReach; reach += kReachStep) {
    int64_t cost = 0;
    for (int64_t length = 0; length <= kTooLong; ++length) {
      // A longer segment takes one more branch, which leads to the usual loop.
      cost += counts[length] * (length <= reach ? cost_within_reach(facts, reach, length)
                                                : usual_cost(facts, length) + 2 * miss);
    }
    if (cost >= least) continue;
    least = cost;
    best = reach;
  }
  return best;
}

int64_t vectors_of(int64_t length) { return max(length + kRunLanes - 1, kRunLanes) / kRunLanes; }

/// Of scalars that go one segment at a time, whose loads overlap better.
int64_t cost_apart(const Facts& facts, int64_t vectors) {
  return (vectors == 1 ? kFinishCost : kLongSegmentCost) + vectors * facts.short_row_cost * 3 / 5;
}

int64_t reach_of_scalars(const Facts& facts, const Context& context) {
  const Tuning& tuning = *context.tuning;
  const int64_t miss =
      tuning.mispredicted_cost / (facts.segments < tuning.learned_segments ? kLearnedFraction : 1);
  const Lengths sample(facts, context, kMostUnevenLength);
  int64_t costs[kMostReachedVectors + 1] = {};  // For each reach in vectors, and without one.
  for (const auto& lengths : sample.windows) {
    for (int64_t first = 0, previous = 0; first + kSegmentsTogether <= sample.window;
         first += kSegmentsTogether) {
      int64_t apart = 0;
      int64_t most = 0;
      for (int64_t at = first; at < first + kSegmentsTogether; ++at) {
        const int64_t vectors = vectors_of(lengths[at]);
        apart += cost_apart(facts, vectors) +
                 (at > 0 && vectors != vectors_of(lengths[at - 1]) ? miss : 0);
        most = max(most, vectors);
      }
      costs[0] += apart;
      for (int64_t reach = 1; reach <= kMostReachedVectors; ++reach) {
        const int64_t taken = max(most, reach);
        const bool unforeseen = first > 0 && taken != max(previous, reach);
        costs[reach] += most * kRunLanes > kMostUnevenLength
                            ? kSegmentsTogether * kLongSegmentCost + apart + 2 * miss
                            : kSegmentsTogether * (kFinishCost + taken * facts.short_row_cost) +
                                  (unforeseen ? miss : 0);
      }
      previous = most;
    }
  }
  int64_t best = 0;
  for (int64_t reach = 1; reach <= kMostReachedVectors; ++reach)
    best = costs[reach] < costs[best] ? reach : best;
  return best * kRunLanes;
}

}  // namespace

int64_t cheapest_reach(const Facts& facts, const Context& context) {
  if (facts.short_row_cost == 0) return 0;
  return facts.width == 1 ? reach_of_scalars(facts, context) : reach_of_rows(facts, context);
}

}  // namespace indexjit::cpu
