#include "templates/cpu/reach.h"

#include "templates/cpu/support.h"

namespace indexjit::cpu {
namespace {

/// The sample has so many windows, spread over the segments, of so many each.
constexpr int64_t kWindows = 8, kWindow = 16;
/// Picoseconds for a row in the usual loop, and for that loop's start.
constexpr int64_t kRowCost = 220, kSegmentCost = 1000;

/// Where rows are buffered both ways work each out, which leaves only the buffer to count.
int64_t cost_within_reach(const Facts& facts, int64_t reach, int64_t length) {
  return kSegmentCost / 2 + facts.short_row_cost * (reach + facts.buffers_rows * length);
}

int64_t usual_cost(const Facts& facts, int64_t length) {
  return kSegmentCost + (facts.buffers_rows != 0 ? 0 : kRowCost * length);
}

}  // namespace

int64_t cheapest_reach(const Facts& facts, const Context& context) {
  if (facts.short_row_cost == 0) return 0;
  const int64_t miss = context.tuning->mispredicted_cost;
  constexpr int64_t kTooLong = kMostReach + 1;
  int64_t counts[kTooLong + 1] = {};  // For each length.
  int64_t least = 0;                  // So far, that of the usual loop alone.
  const int64_t window = min(kWindow, facts.segments / kWindows);
  for (int64_t index = 0; index < kWindows; ++index) {
    const int64_t first = facts.segments / kWindows * index;
    for (int64_t segment = first, previous = -1; segment < first + window; ++segment) {
      const uint64_t distance = static_cast<uint64_t>(segment_start(facts, context, segment + 1)) -
                                static_cast<uint64_t>(segment_start(facts, context, segment));
      const int64_t length = distance < kTooLong ? static_cast<int64_t>(distance) : kTooLong;
      const bool unforeseen = length == kTooLong || (previous >= 0 && length != previous);
      least += usual_cost(facts, length) + (unforeseen ? miss : 0);
      ++counts[length];
      previous = length;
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

}  // namespace indexjit::cpu
