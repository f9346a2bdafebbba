// The strategies that first list the positions of each bucket, a range of keys, in their order.
// Each list is then written as it is, or without the rows that would be overwritten, or by groups.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kBucketsPerThread = 8;
constexpr int64_t kMaxPieces = 64;
/// A piece must list this many positions for each bucket to repay its counts.
constexpr int64_t kPositionsPerCount = 16;
/// Narrow bands are slow, but beyond this many threads a long list would keep the others waiting.
constexpr int64_t kFewThreads = 4;
/// A list that is sorted or hashed should fit a core's cache.
constexpr int64_t kSearchedPositions = 4096;

/// A key and a place in a list, and for some strategies four words to search the list in.
int64_t position_words(Strategy strategy) { return strategy == Strategy::Listed ? 2 : 6; }

/// A sum of halves can't be cut into rounds, since each would round it.
int64_t round_positions(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  const int64_t most = max(tuning.round_bytes / 8 / position_words(strategy), 1);
  return strategy == Strategy::Grouped ? facts.positions : min(facts.positions, most);
}

class Lists {
 public:
  Lists(const Job& job, const Context& context, const Choice& choice, int64_t capacity)
      : job_(job), context_(context), strategy_(choice.strategy), capacity_(capacity) {
    int64_t wanted = choice.pieces == 1 ? 1 : choice.pieces * kBucketsPerThread;
    if (strategy_ != Strategy::Listed) wanted = max(wanted, capacity / kSearchedPositions);
    shift_ = bits_for(divide_up(job.facts.key_span, min(wanted, kMaxBuckets)));
    buckets_ = ((job.facts.key_span - 1) >> shift_) + 1;
    pieces_ =
        clamp(capacity / (kPositionsPerCount * (buckets_ + 1)), 1,
              min(useful_pieces(times(capacity, context.tuning->list_cost), context), kMaxPieces));
  }

  [[nodiscard]] int64_t buckets() const { return buckets_; }
  [[nodiscard]] int64_t bytes() const {
    return 8 * (capacity_ * position_words(strategy_) + pieces_ * (buckets_ + 1));
  }

  /// Lists the positions [begin, end), which checks them. `memory` has `bytes()`.
  Status fill(char* memory, int64_t begin, int64_t end) {
    const Kernel list_keys = kernel(job_, context_, Part::Keys);
    keys_ = reinterpret_cast<int64_t*>(memory);
    positions_ = keys_ + capacity_;
    begin_ = begin;
    // Skipped positions go to one more bucket, which nothing reads.
    int64_t* const counts = keys_ + capacity_ * position_words(strategy_);
    const auto bucket_of = [low = job_.facts.key_low, shift = shift_, none = buckets_](
                               int64_t key) { return key == kNoKey ? none : (key - low) >> shift; };
    const int64_t outcome = for_each(context_, pieces_, [&](int64_t index) -> int64_t {
      const Piece own = cut(end - begin, pieces_, index, 1);
      Piece piece{.begin = begin + own.begin, .end = begin + own.end, .keys = keys_ + own.begin};
      if (list_keys(&job_, context_.arrays, &piece) < 0) return kFailed;
      int64_t found[kMaxBuckets + 1];
      for (int64_t bucket = 0; bucket <= buckets_; ++bucket) found[bucket] = 0;
      for (int64_t at = 0; at < own.end - own.begin; ++at) ++found[bucket_of(piece.keys[at])];
      __builtin_memcpy(counts + index * (buckets_ + 1), found, 8 * (buckets_ + 1));
      return 0;
    });
    if (outcome < 0) return Status::Failed;

    for (int64_t bucket = 0, total = 0; bucket <= buckets_; ++bucket) {
      starts_[bucket] = total;
      for (int64_t index = 0; index < pieces_; ++index) {
        int64_t& count = counts[index * (buckets_ + 1) + bucket];
        total += count;
        count = total - count;
      }
    }
    return status_of(for_each(context_, pieces_, [&](int64_t index) {
      const Piece own = cut(end - begin, pieces_, index, 1);
      int64_t next[kMaxBuckets + 1];
      __builtin_memcpy(next, counts + index * (buckets_ + 1), 8 * (buckets_ + 1));
      const int64_t* const keys = keys_;
      int64_t* const positions = positions_;
      for (int64_t at = own.begin, first = begin; at < own.end; ++at) {
        positions[next[bucket_of(keys[at])]++] = first + at;
      }
      return 0;
    }));
  }

  [[nodiscard]] int64_t length(int64_t bucket) const {
    return starts_[bucket + 1] - starts_[bucket];
  }

  /// What the strategy's kernel is to run for a bucket.
  [[nodiscard]] Piece piece(int64_t bucket) const {
    const int64_t count = length(bucket);
    int64_t* positions = positions_ + starts_[bucket];
    if (strategy_ == Strategy::Listed || count == 0) return {.end = count, .positions = positions};
    int64_t* room = positions_ + capacity_ + 4 * starts_[bucket];
    return strategy_ == Strategy::Last ? last_of_each_key(positions, count, room)
                                       : in_groups(positions, count, room);
  }

 private:
  [[nodiscard]] int64_t key_at(int64_t position) const { return keys_[position - begin_]; }

  Piece last_of_each_key(int64_t* positions, int64_t count, int64_t* seen) const {
    const int bits = bits_for(2 * min(count, (int64_t{1} << shift_) / job_.facts.item_size + 1));
    const uint64_t last_slot = (uint64_t{1} << bits) - 1;
    for (uint64_t slot = 0; slot <= last_slot; ++slot) seen[slot] = kNoKey;
    int64_t first = count;
    for (int64_t at = count; at-- > 0;) {
      const int64_t key = key_at(positions[at]);
      uint64_t slot = hash(key, bits);
      while (seen[slot] != key && seen[slot] != kNoKey) slot = (slot + 1) & last_slot;
      positions[first - 1] = positions[at];
      first -= seen[slot] == kNoKey ? 1 : 0;
      seen[slot] = key;
    }
    return {.begin = first, .end = count, .positions = positions};
  }

  Piece in_groups(const int64_t* positions, int64_t count, int64_t* keys) const {
    int64_t* sorted = keys + 2 * count;
    for (int64_t at = 0; at < count; ++at) keys[at] = key_at(sorted[at] = positions[at]);
    sort_by_key(keys, sorted, count, job_.facts.key_low);
    return {.end = count, .keys = keys, .positions = sorted};
  }

  const Job& job_;
  const Context& context_;
  Strategy strategy_;
  int64_t capacity_;
  int64_t shift_, buckets_, pieces_;
  int64_t begin_ = 0;
  int64_t* keys_ = nullptr;
  int64_t* positions_ = nullptr;
  int64_t starts_[kMaxBuckets + 1];  ///< Of each bucket's list.
};

/// Runs a list in the tiles of its band of columns.
int64_t run_band(Kernel write, const Job& job, const Context& context, Piece piece) {
  const int64_t last = piece.last_column;
  const int64_t step = job.facts.tile != 0 ? job.facts.tile : job.facts.width;
  for (; piece.first_column < last; piece.first_column += step) {
    piece.last_column = min(piece.first_column + step, last);
    if (write(&job, context.arrays, &piece) < 0) return kFailed;
  }
  return 0;
}

/// Runs a list for each bucket. One that holds more than a thread's share, as a hot key's does, is
/// cut into bands of columns.
Status write_lists(Kernel write, const Job& job, const Context& context, const Lists& lists,
                   int64_t threads, Traffic traffic) {
  const Facts& facts = job.facts;
  const int64_t most_bands = facts.banded != 0 ? max(row_bytes(facts) / kMinBandBytes, 1) : 1;
  const int64_t share = divide_up(facts.positions, (threads > kFewThreads ? 4 : 2) * threads);
  // A band of a short row costs nearly as much as the row, so only the longest lists are cut.
  const int64_t uncut = most_bands <= 2 ? divide_up(facts.positions, threads) * 3 / 2 : share;
  const auto bands_for = [&](int64_t length) { return min(divide_up(length, uncut), most_bands); };
  const auto is_heavy = [&](int64_t bucket) { return threads > 1 && lists.length(bucket) > share; };
  const auto run = [&](Piece piece, int64_t bands, int64_t band) {
    piece.traffic = traffic;
    take_band(job, context, bands, band, piece);
    return piece.begin == piece.end ? 0 : run_band(write, job, context, piece);
  };

  struct Heavy {
    int64_t bucket, begin, end;
    int64_t* keys;
    const int64_t* positions;
  } heavy[kMaxBuckets];
  int64_t heavy_count = 0;
  for (int64_t bucket = 0; bucket < lists.buckets(); ++bucket) {
    if (is_heavy(bucket)) heavy[heavy_count++].bucket = bucket;
  }
  if (heavy_count > 0) {
    for_each(context, heavy_count, [&](int64_t at) {
      const Piece piece = lists.piece(heavy[at].bucket);
      heavy[at] = {heavy[at].bucket, piece.begin, piece.end, piece.keys, piece.positions};
      return 0;
    });
  }
  int64_t bands = 0;
  for (int64_t at = 0; at < heavy_count; ++at) bands += bands_for(heavy[at].end - heavy[at].begin);

  // The long tasks come first, so that the short ones fill the gaps.
  return status_of(for_each(context, bands + lists.buckets(), [&](int64_t task) -> int64_t {
    if (task >= bands) return is_heavy(task - bands) ? 0 : run(lists.piece(task - bands), 1, 0);
    const Heavy* list = heavy;
    for (; task >= bands_for(list->end - list->begin); ++list)
      task -= bands_for(list->end - list->begin);
    return run(
        {.begin = list->begin, .end = list->end, .keys = list->keys, .positions = list->positions},
        bands_for(list->end - list->begin), task);
  }));
}

}  // namespace

int64_t lists_bound(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  if (!has_choice(facts, tuning)) return 0;
  // The counts take less than a byte for each position, or else those of one piece.
  const int64_t each = 8 * position_words(strategy) + 1;
  return min(times(round_positions(facts, strategy, tuning), each), INT64_MAX / 2) +
         8 * (kMaxBuckets + 1);
}

Status run_lists(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const Kernel write =
      kernel(job, context, choice.strategy == Strategy::Grouped ? Part::Grouped : Part::Listed);
  const int64_t capacity = round_positions(facts, choice.strategy, *context.tuning);
  if (capacity > INT64_MAX / 1024) return Status::NoMemory;
  Context own = context;
  // The keys don't cover the lookups that lead to the values, and `Last` never makes some of those.
  if (choice.strategy == Strategy::Last) own.fresh = 0;
  if (check_before_writing(job, own) != Status::Ok) return Status::Failed;
  if (choice.pieces == 1) own.threads = 1;
  Lists lists(job, own, choice, capacity);
  const Scratch scratch(context, lists.bytes());
  if (scratch.data() == nullptr) return Status::NoMemory;
  for (int64_t begin = 0; begin < facts.positions; begin += capacity) {
    Status status = lists.fill(scratch.data(), begin, min(begin + capacity, facts.positions));
    if (status == Status::Ok) status = write_lists(write, job, own, lists, choice.pieces, traffic);
    if (status != Status::Ok) return status;
  }
  return Status::Ok;
}

}  // namespace indexjit::cpu
