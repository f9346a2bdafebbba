#include "templates/cpu/summation.h"

#include "templates/cpu/summation_work.h"

namespace indexjit::cpu {
namespace {

/// The work that repays setting up a log, and then each key that it will hold.
constexpr int64_t kLogWork = 4096 * (kPositionWork + 4);
constexpr int64_t kPositionsPerHotKey = 512;
constexpr int64_t kShortRowsPerHotKey = 128;
constexpr int64_t kRowsPerHotKey = 32;
/// The work that repays a private copy, and then filling and merging each of its bytes.
constexpr int64_t kCopyWork = 8192 * (kPositionWork + 2);
constexpr int64_t kWorkPerCopiedByte = 16;
/// Two copies of up to this size stay in the nearest caches, and so cost half of that.
constexpr int64_t kSmallCopyBytes = 32 << 10;
/// Without copies, a sum of halves must sort or hash its keys. For short rows that is this many
/// times the work, which pays for up to as many copies.
constexpr int64_t kHalfSumWork = 4;
/// Beyond these, private copies fall out of most caches.
constexpr int64_t kMaxCopyBytes = int64_t{4} << 20;
constexpr int64_t kMaxCopiesBytes = int64_t{16} << 20;
/// Wider rows are shared out by keys or by columns for less than their copies would cost.
constexpr int64_t kMaxCopiedRowBytes = 2048;
/// Unless an update pays for so many copies: rows of up to a page are read faster in their order.
constexpr int64_t kManyCopies = 16, kMaxStreamedRowBytes = 4096;
/// Where one key has most rows, only columns could be shared, and up to this width they stream
/// badly.
constexpr int64_t kMaxHotRowBytes = 8192;
/// With this many independent slices, threads need no private memory.
constexpr int64_t kManySlices = 8;
/// The runs of shorter slices overlap in the CPU.
constexpr int64_t kMinRunSlice = 256;
/// Counted in adds in order: summing a run apart, and more for each of its columns; merging it on
/// one thread, as for keys that aren't sorted; and how much more an add costs within a long run,
/// where it waits for the one before.
constexpr int64_t kRunAdds = 4, kRunColumnAdds = 2, kSerialRunAdds = 3, kWaitingAdds = 3;
/// From this length on, runs in any order pay; those of rows too wide for `Runs` by their keys.
constexpr int64_t kLongRun = 20;
/// Runs that the shapes guarantee, as in a sum along an axis, pay from a vector's length on.
constexpr int64_t kMinKnownRun = kRunLanes;
/// Wider rows take so long that sorting them, or sharing them out by key, costs little beside that.
constexpr int64_t kMaxShortRowBytes = 256;
/// Adds wait for each other if one key has this fraction of them.
constexpr int kStallingFraction = 6;
/// Sparing them that may repay filling and merging so many bytes of a copy for each position.
constexpr int64_t kCopiedBytesPerDominated = 32;
/// Where keys repeat, a single copy of halves may have this many rows for each position.
constexpr int64_t kSparseCopyRows = 4;
/// Logs of wide rows pay only while so many positions bring less than one new key.
constexpr int64_t kPositionsPerNewKey = 24;
/// Hashing costs more than a plain add. It takes this much work for threads to make up for it,
/// unless a row is this wide.
constexpr int64_t kMinHashedWork = 4 * kLogWork, kMinHashedWidth = 3;
/// Halves with so few keys are hashed faster than their destination is widened.
constexpr int kFewKeys = 32;

constexpr const char* kSmallDestination = "the destination is small beside the update";
constexpr Choice kInOrder{.strategy = Strategy::Direct, .pieces = 1, .reason = nullptr};

int64_t work_of(const Facts& facts, int64_t position_work = kPositionWork) {
  return times(facts.positions, min(row_bytes(facts), INT64_MAX / 2) + position_work);
}

bool has_many_slices(const Facts& facts) {
  return facts.tile != 0 || facts.positions / facts.slice >= kManySlices;
}

bool is_dense(const Facts& facts) { return facts.span / facts.item_size <= facts.positions; }

/// Whether a row's totals are worth keeping apart for each piece.
bool has_small_totals(const Facts& facts) {
  return times(facts.width, facts.accumulator_size) <= kMaxCopiedRowBytes;
}

bool is_narrow(const Facts& facts) { return row_bytes(facts) < kCacheLine; }

bool is_short(const Facts& facts) { return row_bytes(facts) <= kMaxShortRowBytes; }

bool sums_halves(const Facts& facts) { return allows(facts, Strategy::Grouped); }

/// Halves need float32 totals anyway. In a job too small to share, one copy is the cheapest kind.
bool suits_one_copy(const Facts& facts, int64_t rows_per_position) {
  return sums_halves(facts) && is_short(facts) &&
         facts.span <=
             min(times(facts.positions, rows_per_position * row_bytes(facts)), 2 * kCopyWork);
}

bool is_skewed(const Statistics& statistics) {
  return statistics.heaviest * kStallingFraction >= statistics.sampled;
}

/// The share of keys seen only once estimates the share of updates to keys not seen at all.
bool has_many_keys(const Statistics& statistics) {
  return statistics.lone_runs * 4 > statistics.runs;
}

bool has_repeats(const Statistics& statistics) {
  return statistics.lone_runs * 2 < statistics.runs;
}

int64_t positions_per_hot_key(const Facts& facts) {
  if (is_narrow(facts)) return kPositionsPerHotKey;
  return is_short(facts) ? kShortRowsPerHotKey : kRowsPerHotKey;
}

bool may_sum_by_key(const Facts& facts) {
  return allows(facts, Strategy::Hot) && !has_many_slices(facts) && is_large(facts) &&
         facts.positions >= (is_narrow(facts) ? kPositionsPerHotKey : 4 * kRowsPerHotKey);
}

/// Adds within a run wait for each other, however many slices there are.
bool may_sum_runs(const Facts& facts) {
  return allows(facts, Strategy::Runs) && is_large(facts) &&
         (facts.slice >= kMinRunSlice || !has_many_slices(facts) || facts.run >= kMinKnownRun);
}

bool runs_pay(const Facts& facts, const Statistics& statistics) {
  const int64_t adds = kRunAdds + facts.width * kRunColumnAdds;
  if (!statistics.sorted) {
    // Copies serve a dominant key well, spare halves the sorting of their logs, and let an extreme
    // skip most values.
    const bool copies =
        (has_dominant_key(statistics) && may_set_dominant_apart(facts)) ||
        ((sums_halves(facts) || facts.sieves != 0) && reorders(general_summation(facts).strategy));
    return has_runs_of(statistics, copies ? kLongRun : adds + kSerialRunAdds);
  }
  const int64_t steps = statistics.sampled - statistics.windows;
  const int64_t changes = statistics.runs - statistics.windows;
  return changes * adds * statistics.windows <=
         steps * (statistics.windows + kWaitingAdds * statistics.whole_windows);
}

/// Whether registers can hold a row through each run, which they can't for a private copy.
bool holds_runs(const Facts& facts, const Statistics& statistics) {
  return facts.holds_totals != 0 && has_runs_of(statistics, kLongRun);
}

/// Rows that are too wide for `Runs` may still be summed by key if they come in runs.
Choice for_many_keys(const Facts& facts, const Statistics& statistics, const Choice& general) {
  const bool holds = holds_runs(facts, statistics);
  const Choice hot{Strategy::Hot, summation_pieces(facts, {}, Strategy::Hot),
                   "equal indices come in long runs"};
  // Registers can hold the totals of halves only on their way to a log.
  if (holds && !allows(facts, Strategy::Held)) return hot;
  // Sorted ones are better shared out by ranges, which needs no merging.
  if (statistics.clustered && !sums_halves(facts)) return holds ? kInOrder : general;
  if (holds && general.pieces > 1) return facts.exact == 0 ? hot : kInOrder;
  // Where the order is free, the race can still try it.
  if (!has_runs_of(statistics, kLongRun) || facts.exact != 0 ||
      !(is_short(facts) || sums_halves(facts)) || general.pieces > 1)
    return general;
  // The adds of a wide row's columns overlap, so only threads gain from its runs.
  return hot.pieces == 1 && (holds || !is_narrow(facts)) && !sums_halves(facts) ? general : hot;
}

/// Whether a few keys are summed faster in the `hot` way than in the `general` one, where rows are
/// wide or come in long runs.
bool hashing_pays(const Facts& facts, const Statistics& statistics, const Choice& hot,
                  const Choice& general) {
  const bool skewed = is_skewed(statistics);
  if (skewed && is_narrow(facts)) return true;
  if (general.pieces > 1) return holds_runs(facts, statistics) && hot.pieces >= general.pieces;
  const bool mostly_one = statistics.heaviest * 2 >= statistics.sampled;
  const bool spares_sorting =
      is_short(facts)
          ? copy_bytes(facts) > kMaxCopyBytes || !is_dense(facts) || statistics.distinct <= kFewKeys
          : hot.pieces >= 2 || mostly_one;
  if (sums_halves(facts) && has_small_totals(facts) && spares_sorting) return true;
  // So few totals stay in the nearest cache, and are too few keys for threads to share evenly.
  const bool has_few_totals =
      times(facts.width, facts.accumulator_size) <= kSmallCopyBytes / max(statistics.distinct, 1);
  if (sums_halves(facts) && skewed && has_few_totals && hot.pieces >= 2) return true;
  // Otherwise it is for the sake of threads.
  if (facts.width < kMinHashedWidth && work_of(facts) < kMinHashedWork) return false;
  return hot.pieces >= 2 && (is_short(facts) || (skewed && has_small_totals(facts)) ||
                             (mostly_one && row_bytes(facts) <= kMaxHotRowBytes));
}

/// For short rows whose keys come up again and again, in no order.
Choice least_work(const Facts& facts, const Statistics& statistics, const Choice& hot,
                  const Choice& general) {
  Choice best = general;
  const auto consider = [&](const Choice& choice) {
    if (work_per_position(facts, statistics, choice) < work_per_position(facts, statistics, best))
      best = choice;
  };
  if (allows(facts, Strategy::Private) && may_take_one_copy(facts) && !reorders(general.strategy))
    consider({Strategy::Private, 1, kSmallDestination});
  if (may_set_dominant_apart(facts) && has_dominant_key(statistics)) {
    consider({Strategy::Dominant, summation_pieces(facts, statistics, Strategy::Dominant),
              "one of many destinations takes much of the updates"});
  }
  consider(hot);
  return best;
}

}  // namespace

bool summation_wants_sample(const Facts& facts) {
  return static_cast<Hint>(facts.hint) == Hint::Auto &&
         (may_sum_runs(facts) || may_sum_by_key(facts));
}

bool has_dominant_key(const Statistics& statistics) {
  return statistics.dominance * kStallingFraction > statistics.sampled;
}

bool has_hot_copies(const Facts& facts, const Statistics& statistics) {
  // Where an export names its width, any may be held. But a window's entries always have copies.
  const bool holds = facts.holds_totals != 0 && facts.width > kMaxRunWidth &&
                     summation_wants_sample(facts) && has_runs_of(statistics, kMinHeldHotRun);
  return has_narrow_totals(facts) && !holds;
}

bool may_set_dominant_apart(const Facts& facts) {
  return allows(facts, Strategy::Dominant) && is_large(facts) &&
         copy_bytes(facts) <=
             min(kMaxCopiesBytes, times(facts.positions, kCopiedBytesPerDominated));
}

int64_t summation_pieces(const Facts& facts, const Statistics& statistics, Strategy strategy) {
  const int64_t work = work_of(facts);
  int64_t pieces = work / kLogWork;
  if (strategy == Strategy::Hot) {
    pieces =
        min(pieces, facts.positions / (positions_per_hot_key(facts) * max(statistics.distinct, 1)));
  } else if (strategy == Strategy::Private || strategy == Strategy::Dominant) {
    // Finding a row is mostly waiting, which hides little of the copying.
    int64_t affordable = work_of(facts, kPositionWork / 2) / kWorkPerCopiedByte;
    if (sums_halves(facts) && is_short(facts) && facts.slice == facts.positions)
      affordable = max(affordable, kHalfSumWork * min(affordable, copy_bytes(facts)));
    if (copy_bytes(facts) <= kSmallCopyBytes)
      affordable = max(affordable, 2 * min(affordable, copy_bytes(facts)));
    // Each twin is an update of its own, and no other strategy shares them out cheaply.
    affordable = max(affordable, min(times(affordable, facts.twins), times(2, copy_bytes(facts))));
    pieces = min(work / kCopyWork, min(affordable, kMaxCopiesBytes) / max(copy_bytes(facts), 1));
  }
  return power_of_two_below(min(pieces, kMaxSumPieces));
}

Choice choose_summation(const Facts& facts, const Statistics& statistics) {
  const Choice general = general_summation(facts);
  const auto hint = static_cast<Hint>(facts.hint);
  const bool sampled = summation_wants_sample(facts);
  const auto chosen = [&](Strategy strategy, const char* reason) {
    return Choice{strategy, summation_pieces(facts, sampled ? statistics : Statistics{}, strategy),
                  reason};
  };
  if (may_sum_runs(facts) && (facts.run >= kMinKnownRun ||
                              (sampled ? runs_pay(facts, statistics) : hint == Hint::Sorted))) {
    return chosen(Strategy::Runs, "equal indices come in long runs");
  }
  if (!may_sum_by_key(facts) || (!sampled && hint != Hint::Frequent)) return general;
  const Choice hot = chosen(Strategy::Hot, "a few destinations take most of the updates");
  if (!sampled) return hot;
  // Without a copy halves are slow, so logs may pay for some hundreds of keys.
  const bool repeat = !statistics.clustered &&
                      (is_skewed(statistics) || (sums_halves(facts) && has_repeats(statistics)));
  if (is_short(facts) && !has_runs_of(statistics, kLongRun) &&
      (repeat || !has_many_keys(statistics)))
    return least_work(facts, statistics, hot, general);
  if (has_many_keys(statistics) || new_keys_among(kPositionsPerNewKey, statistics) > 0)
    return for_many_keys(facts, statistics, general);
  return hashing_pays(facts, statistics, hot, general) ? hot : general;
}

bool may_take_one_copy(const Facts& facts) { return suits_one_copy(facts, kSparseCopyRows); }

Choice general_summation(const Facts& facts) {
  if (!allows(facts, Strategy::Private) || !is_large(facts)) return kInOrder;
  const int64_t copies = summation_pieces(facts, {}, Strategy::Private);
  const bool spares_sorting = suits_one_copy(facts, 1) && work_of(facts) < 2 * kCopyWork;
  const bool streams_better =
      copies >= kManyCopies && row_bytes(facts) <= kMaxStreamedRowBytes && !sums_halves(facts);
  if (copy_bytes(facts) <= kMaxCopyBytes && (has_small_totals(facts) || streams_better) &&
      (copies > 1 || spares_sorting) && !has_many_slices(facts)) {
    return {Strategy::Private, copies, kSmallDestination};
  }
  return kInOrder;
}

}  // namespace indexjit::cpu
