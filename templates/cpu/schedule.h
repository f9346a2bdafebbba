// Ranks, by estimated cost on this machine, the strategies that give the bits which summation.h has
// settled on. That ranking may depend on anything.
#pragma once

#include "templates/cpu/sample.h"
#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// Halves may be summed in a float32 copy of the destination, unless it is this much larger than
/// the update.
inline constexpr int64_t kElementsPerSortedUpdate = 8;

/// Whether a job may need `Strategy::Widened` without a race.
bool is_worth_widening(const Facts& facts);

/// Whether `schedule` has a choice to make that is worth a sample.
bool is_worth_scheduling(const Facts& facts, const Tuning& tuning);

/// Whether a job may run in any way but directly, in order. One that is too small to sample can't.
bool has_choice(const Facts& facts, const Tuning& tuning);

/// Whether the strategy gives the bits that applying the updates in their order would.
bool is_as_in_order(const Facts& facts, Strategy strategy);

/// Whether `Hot` is faster with `Part::Held`, which then gives the same bits as its own part.
bool holds_hot_runs(const Facts& facts, const Statistics& statistics);

/// How many threads of `Last` mark keys in bitmaps of their own; 0 if it takes lists instead.
int64_t last_markers(const Facts& facts, int64_t threads, const Tuning& tuning);

/// How many positions a private copy must have taken before most further values of an extreme fall
/// short of all its totals.
inline int64_t positions_before_sieve(const Facts& facts) {
  constexpr int64_t kForEachTotal = 56, kLeast = 2048;
  return facts.sieves != 0 ? max(times(facts.span / facts.item_size, kForEachTotal), kLeast)
                           : INT64_MAX;
}

/// The bits of the parts that the strategy would run.
inline int64_t parts_of(Strategy strategy, const Facts& facts, const Statistics& statistics) {
  const bool holds = strategy == Strategy::Hot && holds_hot_runs(facts, statistics);
  return row_of(strategy).parts | (holds ? bit(Part::Held) : 0);
}

/// Strategies that give the same bits and may be the fastest, the likeliest first.
struct Shortlist {
  static constexpr int kMaxSize = 4;
  Choice choices[kMaxSize];
  int size = 0;

  void add(const Choice& choice) {
    if (size < kMaxSize) choices[size++] = choice;
  }
};

/// `summation` is what numerics ask for.
Shortlist schedule(const Facts& facts, const Statistics& statistics, Choice summation,
                   const Context& context);

/// How many threads a job of this cost can keep busy.
int64_t useful_threads(int64_t cost, const Context& context);

/// How many pieces to cut work into when the cut can't change the result.
inline int64_t useful_pieces(int64_t cost, const Context& context) {
  const Tuning& tuning = *context.tuning;
  if (context.threads == 1 || cost < 4 * tuning.piece_cost) return 1;
  const int64_t most = context.threads * tuning.pieces_per_thread;
  return cost / tuning.piece_cost < most ? cost / tuning.piece_cost : most;
}

/// Whether so many bytes, of which each is written once, are best stored past the caches.
inline bool is_worth_streaming(int64_t bytes, const Facts& facts, const Tuning& tuning) {
  // Much of a smaller result is still in the cache when its reader comes.
  const int64_t quarter = tuning.shared_cache / 4;
  return bytes >= tuning.streamed_bytes ||
         (bytes >= quarter && bytes >= 3 * quarter - facts.read_bytes);
}

/// The same where they must pass through a buffer, during whose emptying a kernel stands still.
inline bool is_worth_buffering(int64_t bytes, const Facts& facts, const Tuning& tuning) {
  return is_worth_streaming(bytes, facts, tuning) &&
         bytes >= tuning.buffered_bytes - facts.read_bytes;
}

/// Without statistics, rows count as distinct only if no two positions can meet.
inline Traffic traffic_of(const Facts& facts, const Statistics& statistics,
                          const Context& context) {
  const Tuning& tuning = *context.tuning;
  const int64_t departure = context.variation != nullptr ? context.variation->other_traffic : 0;
  if (departure == kAsIfCached) return Traffic::Cached;
  const bool other = departure != 0;
  // The elements of a row that goes in tiles mostly have a line each.
  const int64_t in_lines =
      times(facts.positions,
            facts.tile != 0 ? times(facts.width, kCacheLine) : max(row_bytes(facts), kCacheLine));
  if (in_lines < tuning.core_cache || facts.read_bytes < tuning.core_cache - facts.span) {
    return other ? Traffic::Fetched : Traffic::Cached;
  }
  const bool distinct = facts.slice == 1 || facts.kernel_starts != 0 ||
                        statistics.lone_runs * 8 > statistics.sampled * 7;
  const int64_t bytes = min(times(facts.positions, row_bytes(facts)), facts.span);
  if (distinct && is_worth_streaming(bytes, facts, tuning)) {
    const bool usually = facts.fills_in_order == 0 || is_worth_buffering(bytes, facts, tuning);
    return usually != other ? Traffic::Streamed : Traffic::Fetched;
  }
  return other ? Traffic::Cached : Traffic::Fetched;
}

}  // namespace indexjit::cpu
