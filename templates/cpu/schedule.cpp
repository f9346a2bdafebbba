#include "templates/cpu/schedule.h"

#include "templates/cpu/summation.h"
#include "templates/cpu/summation_work.h"

namespace indexjit::cpu {
namespace {

/// A thread's share of a write must be worth this many pieces, since it takes several phases.
constexpr int64_t kPiecesPerShare = 3;
/// Work counts for this much beside time: spare cores are not always there, and never free.
constexpr double kWorkWeight = 0.15;
/// Threads that write closer to each other than this keep stealing each other's cache lines.
constexpr int64_t kMinOwnedBytes = 2048;
/// The model's usual error: a strategy that it puts within this factor of the best may be the best.
constexpr double kModelError = 2.2;
/// Ranges of keys that are cut by a sample don't take quite the same time.
constexpr double kImbalance = 1.15;
/// Finding the bounds of keys, in checks; and dealing each further 8 bytes, in deals of the first.
constexpr double kBoundsChecks = 1.5;
constexpr double kDealtWord = 0.65;
/// In vectors, the elements of a stretch take this share of their work, and its start that of so
/// many. The wait for memory shrinks this many times more, since their lines follow each other.
constexpr double kStretchShare = 0.15, kStretchStart = 8, kStretchFetching = 4;
/// Keys may prove distinct if this share of them seems to be.
constexpr double kMinDistinct = 0.9;
/// Clearing and fetching so many bits of their bitmap costs a mark, up to where keys are hashed.
constexpr double kBitsPerMark = 16;
constexpr double kMostBitmapMarks = 4;
/// Listing the last position of each key, in marks. Several markers take one more.
constexpr double kLastMarks = 2;
/// In the cache, copying so many bytes takes as long as starting `Last`, and as marking a position.
constexpr int64_t kLastBytes = 8192, kMarkBytes = 192;
/// With this many threads for each private copy, the strategies that keep the order use them
/// better.
constexpr int64_t kThreadsPerCopy = 3;
/// Fewer halves are sorted faster than their hash table is cleared.
constexpr int64_t kMinHashedHalves = 64;
/// The totals of wider rows crowd that table out of the cache.
constexpr int64_t kMaxHashedRowBytes = 32;
/// Sorting or dealing halves takes about this many times the work of summing them in a copy.
constexpr int64_t kSortingSlowdown = 4;
/// So does carrying a total, where there are more positions than elements.
constexpr int64_t kCarryingSlowdown = 2;
/// In runs this long, each update of a copy waits for the last one.
constexpr int64_t kMinStalledRun = 16;
/// A destination that stays in the cache converts so fast that a race tries it up to this size.
constexpr int64_t kMostElementsPerSortedUpdate = 4 * kElementsPerSortedUpdate;
/// Wider rows of halves are dealt to buckets faster than their whole destination is converted,
/// unless each of its rows gets so many updates.
constexpr int64_t kMaxWidenedRowBytes = 16, kDenseUpdates = 2;

/// Holding a row in registers leaves this share of a long run's time. The end of a run then costs
/// half a row, and a mispredicted branch that takes as long as so many bytes.
constexpr double kHeldShare = 0.6, kRunEndRows = 0.5, kRunEndBytes = 250;
/// A narrower row takes as long as this one, if it waits for the update before.
constexpr int64_t kStalledRowBytes = 128;
/// Wider rows that follow each other gain nothing: the hardware fetches them best one at a time.
constexpr int64_t kMaxHeldStreamBytes = 512;
/// A race may still find it faster up to this estimate.
constexpr double kMostHeldCost = 1.4;
/// Until a sieve starts, hot keys wait for each other. The job must be this many times as long.
constexpr int64_t kSieveWarmUps = 8;

double real(int64_t n) { return static_cast<double>(n); }
double least(double a, double b) { return a < b ? a : b; }

/// The share of updates in memory that wait for the one before. Short runs of different keys
/// overlap in the CPU, but less well if a row is stored in vectors of several sizes.
double stalling_share(const Facts& facts, const Statistics& statistics) {
  const int64_t in_long_runs = statistics.whole_windows * statistics.sampled / statistics.windows;
  const bool uneven = power_of_two_below(row_bytes(facts)) != row_bytes(facts);
  return real(max(max(statistics.heaviest, in_long_runs), uneven ? statistics.sampled / 3 : 0)) /
         real(statistics.sampled);
}

/// The time of `Part::Held` over that of a kernel which updates the destination at each position.
double held_cost(const Facts& facts, const Statistics& statistics) {
  if (statistics.sampled == statistics.windows) return __builtin_inf();
  const double ends =
      real(statistics.runs - statistics.windows) / real(statistics.sampled - statistics.windows);
  const bool walks = facts.ticket_bytes == 0 || facts.walks_rows != 0;
  const double row = real(row_bytes(facts));
  const double held = row * (walks && row_bytes(facts) > kMaxHeldStreamBytes ? 1.05 : kHeldShare) +
                      ends * (kRunEndRows * row + kRunEndBytes);
  const double stalls = stalling_share(facts, statistics);
  return held / (row + stalls * real(max(kStalledRowBytes - row_bytes(facts), 0)));
}

/// Picoseconds for each position: until the last thread ends, and summed over all threads.
struct Estimate {
  double time = 0, work = 0;

  [[nodiscard]] Estimate shared(double cost, double threads) const {
    return {time + cost / threads, work + cost};
  }
  /// What each of the threads has to do in full.
  [[nodiscard]] Estimate repeated(double cost, double threads) const {
    return {time + cost, work + cost * threads};
  }
  [[nodiscard]] double score() const { return time + kWorkWeight * work; }
};

/// What the job's positions cost, as far as the sample shows.
class Model {
 public:
  Model(const Facts& facts, const Statistics& statistics, const Context& context)
      : facts_(facts),
        tuning_(*context.tuning),
        positions_(real(facts.positions)),
        threads_(real(useful_threads(facts.cost, context))),
        move_(real(max(facts.cost / facts.positions - facts.scatter_cost, 0))),
        check_(context.fresh != 0 ? 0 : real(tuning_.check_cost + facts.chain_cost)),
        owners_(threads_),
        held_(held_cost(facts, statistics)) {
    if (statistics.sampled > 0) {
      new_keys_ = real(statistics.lone_runs) / real(statistics.sampled);
      // One key's updates stay on one thread. A run may fill a window and still be short.
      const int64_t heavy = statistics.heaviest - statistics.sampled / statistics.windows / 2;
      owners_ = least(threads_, real(statistics.sampled) / real(max(heavy, 1)));
      clustered_ = statistics.clustered;
    }
    const double bytes = real(max(row_bytes(facts), kCacheLine));
    const double keys = real(statistics.distinct) + new_keys_ * positions_;
    reach_ = least(real(facts.span), keys * bytes);
    distinct_ = least(1, least(keys, real(facts.span) / real(row_bytes(facts))) / positions_);
    // Where even a sample has keys that come up again, many of its others do too, and are cached.
    const double unrepeated =
        statistics.sampled > 0 ? real(statistics.lone_runs) / real(max(statistics.runs, 1)) : 1;
    if (!clustered_) miss_ = unrepeated * wait_among(reach_);
    if (facts.width > 1)
      skip_ = real(tuning_.skip_cost) + wait_among(positions_ * real(row_bytes(facts)));
    owners_ = least(owners_, real(max(facts.key_span / kMinOwnedBytes, 1)));
  }

  [[nodiscard]] Estimate of(Strategy strategy) const {
    const double write = real(tuning_.write_cost);
    const double chain = real(facts_.chain_cost);
    // The lines of a row arrive about two in the time of one.
    const double waits = real(max(row_bytes(facts_) / (2 * kCacheLine), 1));
    const double all = move_ + write + new_keys_ * miss_ * waits;
    const double in_vectors =
        facts_.stretch != 0 ? kStretchShare + kStretchStart / real(facts_.stretch) : 1;
    const Estimate checked = phases(threads_ > 1 ? 1 : 0).shared(in_vectors * check_, threads_);
    switch (strategy) {
      case Strategy::Direct:
        if (facts_.tile != 0) return checked.shared(all, threads_);
        return checked.shared(
            facts_.stretch == 0
                ? all
                : in_vectors * (move_ + write + new_keys_ * miss_ / kStretchFetching),
            least(threads_, real(facts_.positions / facts_.slice)));
      case Strategy::Columns: {
        if (threads_ == 1) break;
        const double bands = least(threads_, real(max(row_bytes(facts_) / kMinBandBytes, 1)));
        return checked.repeated(real(tuning_.band_cost), bands).shared(all, bands);
      }
      case Strategy::Owned:
        if (threads_ == 1) break;
        return checked.repeated(real(facts_.scan_cost), threads_)
            .shared(kImbalance * (all - chain) + skip_ * (1 - 1 / threads_), owners_);
      case Strategy::Clustered:
        if (!clustered_ || threads_ == 1) break;
        return phases(3)
            .shared(kBoundsChecks * real(tuning_.check_cost) + chain, threads_)
            .shared(all, owners_);
      case Strategy::Held: {
        if (held_ > kMostHeldCost) break;
        const bool alone = facts_.positions / facts_.slice >= static_cast<int64_t>(threads_);
        const Estimate plain = of(alone        ? Strategy::Direct
                                  : clustered_ ? Strategy::Clustered
                                               : Strategy::Owned);
        return {held_ * plain.time, held_ * plain.work};
      }
      case Strategy::Distinct: {
        if (least(new_keys_, distinct_) < kMinDistinct || threads_ == 1 || facts_.tile != 0) break;
        const double bits = real(facts_.key_span) / real(row_bytes(facts_)) / positions_;
        const double marks = 1 + least(bits / kBitsPerMark, kMostBitmapMarks);
        return checked.shared(marks * real(tuning_.mark_cost) + chain, 1).shared(all, threads_);
      }
      case Strategy::Partitioned: {
        // A bucket's part of the destination stays in the cache, so each line is missed once.
        const double misses = least(new_keys_, reach_ / real(kCacheLine) / positions_);
        const double more_words = real(entry_bytes(row_bytes(facts_) / facts_.twins)) / 8 - 1;
        const double deals = real(facts_.twins) * (1 + kDealtWord * more_words);
        return phases(3)
            .shared(move_ + real(tuning_.deal_cost) * deals, threads_)
            .shared(write + misses * miss_, owners_);
      }
      case Strategy::Ticketed: {
        const double deals =
            (1 + kDealtWord * (real(facts_.ticket_bytes) / 8 - 1)) / real(facts_.ticket_rows);
        // Rows that would have followed each other are now read in no order.
        const double skip = facts_.walks_rows != 0 ? skip_ * waits : 0;
        return phases(3)
            .shared(real(tuning_.deal_cost) * deals, threads_)
            .shared(move_ + write + skip + least(new_keys_, distinct_) * miss_ * waits, owners_);
      }
      case Strategy::Listed:
        if (threads_ == 1) break;
        return phases(4)
            .shared(real(tuning_.list_cost) + chain, threads_)
            .shared(all + 2 * skip_, owners_);  // For the values, and the indices.
      case Strategy::Last:
        if (const int64_t markers = last_markers(facts_, static_cast<int64_t>(threads_), tuning_)) {
          return phases(markers > 1    ? 4
                        : threads_ > 1 ? 2
                                       : 0)
              .shared((kLastMarks + (markers > 1 ? 1 : 0)) * real(tuning_.mark_cost), real(markers))
              .shared(real(tuning_.check_cost) + distinct_ * (all + skip_), threads_);
        }
        return phases(4)
            .shared(real(tuning_.list_cost), threads_)
            .shared(real(tuning_.deal_cost) + distinct_ * (all + 2 * skip_), owners_);
      case Strategy::Grouped:
      case Strategy::Widened:
      case Strategy::Carried:
      case Strategy::Private:
      case Strategy::Dominant:
      case Strategy::Hot:
      case Strategy::Runs:
      case Strategy::Segmented:
      case Strategy::Scan:
      case Strategy::Sort: break;
    }
    return {.time = __builtin_inf()};
  }

 private:
  /// The wait for a line at a random place among so many bytes.
  [[nodiscard]] double wait_among(double bytes) const {
    if (2 * bytes <= real(tuning_.core_cache)) return 0;
    // Other arrays, and other programs, take their part of the shared cache.
    return real(tuning_.shared_miss_cost) +
           real(tuning_.memory_miss_cost) * least(1, bytes / real(tuning_.shared_cache));
  }

  [[nodiscard]] Estimate phases(int count) const {
    return Estimate{}.shared(real(count * tuning_.phase_cost) / positions_, 1);
  }

  const Facts& facts_;
  const Tuning& tuning_;
  double positions_;
  double threads_;
  double move_;      ///< Working out a position's values, and moving them.
  double check_;     ///< Nothing, if the destination may be left half written.
  double skip_ = 0;  ///< Starting on a row of values that doesn't follow the last one.
  double owners_;    ///< The threads that ranges of keys can keep busy.
  double held_;
  double new_keys_ = 1;  ///< The share of positions whose key hasn't come up lately.
  double distinct_;      ///< At most this share of positions is the last of its key.
  double reach_;         ///< The bytes of cache that the rows written would fill.
  double miss_ = 0;      ///< The wait for a new key's row.
  bool clustered_ = false;
};

struct Candidate {
  Strategy strategy;
  const char* reason;
};

constexpr const char* kRunsReason = "equal indices come in runs, so registers can hold their row";
constexpr const char* kOverwrittenReason = "rows that a later one would overwrite can be left out";

constexpr Candidate kCandidates[] = {
    {Strategy::Direct, nullptr},
    {Strategy::Columns, "the rows are wide enough for threads to take bands of columns"},
    {Strategy::Owned, "destinations are spread out, so threads can own ranges of them"},
    {Strategy::Clustered, "neighbouring positions have neighbouring destinations"},
    {Strategy::Held, kRunsReason},
    {Strategy::Distinct, "destinations seldom repeat, so threads can share the positions"},
    {Strategy::Partitioned, "destinations are spread out, so updates are dealt to buckets first"},
    {Strategy::Ticketed,
     "destinations are spread out, so rows' tickets are dealt to buckets first"},
    {Strategy::Listed, "destinations are spread out, so positions are listed by bucket first"},
    {Strategy::Last, kOverwrittenReason},
};

Choice direct_choice(const Facts& facts) {
  return {Strategy::Direct, 1,
          facts.slice == 1                ? "no two points meet in the destination"
          : facts.tile != 0               ? "tiles of columns are independent"
          : facts.positions > facts.slice ? "the leading axes are independent"
                                          : "sharing the job out would cost more than it saves"};
}

bool has_few_elements_to_widen(const Facts& facts, int64_t per_update) {
  // Sorting takes a contiguous row as a whole, which is worth a few of its elements.
  const int64_t each =
      facts.strided != 0 ? facts.width : max(facts.width / kElementsPerSortedUpdate, 1);
  return allows(facts, Strategy::Widened) && is_large(facts) &&
         facts.span / facts.item_size / per_update <= times(facts.positions, each);
}

/// The strategies that sum each element of halves in float32, and round it once.
void add_half_sums(const Facts& facts, const Statistics& statistics, const Context& context,
                   Shortlist& list) {
  const int64_t threads = useful_threads(facts.cost, context);
  const Choice widened{Strategy::Widened, 1, "a float32 copy of the destination costs little"};
  // Threads can share a single copy only by its slices.
  const int64_t sharers = min(facts.positions / facts.slice, threads);
  // Rows that fill a vector lose little by being dealt or grouped, unless they are strided.
  const bool dense = facts.span / row_bytes(facts) <= facts.positions / kDenseUpdates;
  const int64_t most_bytes =
      allows(facts, Strategy::Partitioned) && !dense ? kMaxWidenedRowBytes : kCacheLine;
  const bool streams = statistics.clustered && facts.span / row_bytes(facts) / 2 <= facts.positions;
  const bool cached = sharers > 1 || streams || facts.span <= context.tuning->shared_cache / 4;
  const bool widens_first = is_worth_widening(facts) && threads <= kSortingSlowdown * sharers &&
                            (facts.strided != 0 || (row_bytes(facts) <= most_bytes && cached));
  // A copy costs for each element, and a carried total for each position.
  const bool beats_carrying = widens_first && threads <= kCarryingSlowdown * sharers &&
                              facts.span / facts.item_size <= facts.positions &&
                              !has_runs_of(statistics, kMinStalledRun);
  if (beats_carrying) list.add(widened);
  if (statistics.sorted && allows(facts, Strategy::Carried))
    list.add(
        {Strategy::Carried, threads, "the indices are sorted, so one total at a time will do"});
  if (widens_first && !beats_carrying) list.add(widened);
  const char* reason = "each element is summed in float32 and rounded once";
  const bool hashes = allows(facts, Strategy::Partitioned) && facts.positions >= kMinHashedHalves;
  const bool hashes_first = hashes && row_bytes(facts) <= kMaxHashedRowBytes;
  if (hashes_first) list.add({Strategy::Partitioned, threads, reason});
  list.add({Strategy::Grouped, threads, reason});
  if (hashes && !hashes_first) list.add({Strategy::Partitioned, threads, reason});
  if (!widens_first && has_few_elements_to_widen(facts, kMostElementsPerSortedUpdate))
    list.add(widened);
}

/// Whether a `set` has so many more positions than there are rows that `Last` pays, whatever the
/// indices are.
bool must_overwrite_much(const Facts& facts) {
  if (!allows(facts, Strategy::Last) || !is_large(facts)) return false;
  const int64_t rows = (facts.key_span - 1) / bytes_between_keys(facts) + 1;
  return times(max(facts.positions - rows, 0), row_bytes(facts)) - kLastBytes >=
         times(facts.positions, kMarkBytes);
}

/// A sieve skips a value only if it falls short of every total, so each must get many.
bool sieves_hot_keys(const Facts& facts, const Statistics& statistics) {
  return allows(facts, Strategy::Private) && statistics.distinct >= facts.span / facts.item_size &&
         positions_before_sieve(facts) <= facts.positions / kSieveWarmUps;
}

/// Adds up to `most` of the strategies that keep the order of the view.
void add_in_order(const Facts& facts, const Statistics& statistics, const Context& context,
                  int most, Shortlist& list) {
  const int64_t threads = useful_threads(facts.cost, context);
  if (allows(facts, Strategy::Grouped)) return add_half_sums(facts, statistics, context, list);
  if (!is_worth_scheduling(facts, *context.tuning)) {
    // There is a sample only if the summation has asked for one.
    if (allows(facts, Strategy::Held) && held_cost(facts, statistics) < 1)
      list.add({Strategy::Held, 1, kRunsReason});
    if (must_overwrite_much(facts) && last_markers(facts, 1, *context.tuning) > 0)
      list.add({Strategy::Last, 1, kOverwrittenReason});
    list.add(direct_choice(facts));
    // This needs no sample, and may pay even here while a second thread is still spinning.
    if (context.threads > 1 && facts.slice > 1 && allows(facts, Strategy::Columns) &&
        row_bytes(facts) >= kMinOwnedBytes)
      list.add({Strategy::Columns, 2, "it has proved faster"});
    return;
  }

  constexpr int kCount = sizeof kCandidates / sizeof *kCandidates;
  const Model model(facts, statistics, context);
  double scores[kCount];
  double limit = __builtin_inf();
  for (int at = 0; at < kCount; ++at) {
    const Strategy strategy = kCandidates[at].strategy;
    scores[at] = allows(facts, strategy) ? model.of(strategy).score() : __builtin_inf();
    limit = least(limit, kModelError * scores[at]);
  }
  for (; most > 0; --most) {
    int best = 0;
    for (int at = 1; at < kCount; ++at) best = scores[at] < scores[best] ? at : best;
    if (scores[best] > limit) return;
    scores[best] = __builtin_inf();
    const auto [strategy, reason] = kCandidates[best];
    list.add(strategy == Strategy::Direct ? direct_choice(facts)
                                          : Choice{strategy, threads, reason});
  }
}

}  // namespace

int64_t useful_threads(int64_t cost, const Context& context) {
  return min(cost / (kPiecesPerShare * context.tuning->piece_cost) + 1, context.threads);
}

bool is_as_in_order(const Facts& facts, Strategy strategy) {
  if (!reorders(strategy)) return true;
  // Of two NaNs, the same one survives in any order, but widening a half may change its payload.
  return facts.exact != 0 && facts.accumulator_size == facts.item_size;
}

bool holds_hot_runs(const Facts& facts, const Statistics& statistics) {
  // Each run also calls the driver.
  return facts.holds_totals != 0 && !has_hot_copies(facts, statistics) &&
         held_cost(facts, statistics) < 1 && has_runs_of(statistics, kMinHeldHotRun);
}

bool has_choice(const Facts& facts, const Tuning& tuning) {
  return is_worth_scheduling(facts, tuning) || !allows(facts, Strategy::Direct) ||
         must_overwrite_much(facts);
}

bool is_worth_widening(const Facts& facts) {
  return has_few_elements_to_widen(facts, kElementsPerSortedUpdate);
}

bool is_worth_scheduling(const Facts& facts, const Tuning& tuning) {
  return facts.cost >= kPiecesPerShare * tuning.piece_cost && facts.slice > 1 &&
         (allows(facts, Strategy::Direct) || allows(facts, Strategy::Carried)) &&
         facts.strategies != bit(Strategy::Direct);
}

Shortlist schedule(const Facts& facts, const Statistics& statistics, Choice summation,
                   const Context& context) {
  Shortlist list;
  if (!is_as_in_order(facts, summation.strategy)) {
    list.add(summation);
    return list;
  }
  // From here on, the summation is only advice.
  if ((summation.strategy == Strategy::Hot || summation.strategy == Strategy::Dominant) &&
      sieves_hot_keys(facts, statistics)) {
    summation = {Strategy::Private, summation_pieces(facts, statistics, Strategy::Private),
                 "every destination is hot, so most values can be skipped"};
  }
  const bool too_few_copies =
      (summation.strategy == Strategy::Private || summation.strategy == Strategy::Dominant) &&
      summation.pieces * kThreadsPerCopy <= useful_threads(facts.cost, context);
  const bool advised = reorders(summation.strategy) && !too_few_copies;
  if (advised) list.add(summation);
  Shortlist others;
  const auto consider = [&](Strategy strategy, bool promising) {
    if (is_as_in_order(facts, strategy) && promising && allows(facts, strategy) &&
        !(advised && summation.strategy == strategy)) {
      others.add({strategy, summation_pieces(facts, statistics, strategy), "it has proved faster"});
    }
  };
  consider(Strategy::Dominant,
           has_dominant_key(statistics) && !statistics.clustered && may_set_dominant_apart(facts));
  consider(Strategy::Private, facts.span <= times(facts.positions, row_bytes(facts)));
  consider(Strategy::Hot, statistics.sampled > 0 && statistics.lone_runs * 4 <= statistics.sampled);
  consider(Strategy::Runs, statistics.sampled > 0 && statistics.runs * 4 <= statistics.sampled);
  add_in_order(facts, statistics, context, max(Shortlist::kMaxSize - list.size - others.size, 1),
               list);
  for (int at = 0; at < others.size; ++at) list.add(others.choices[at]);
  return list;
}

}  // namespace indexjit::cpu
