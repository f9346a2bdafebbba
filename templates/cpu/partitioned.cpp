// The strategies for scattered keys that deal entries to buckets, each a range of keys: narrow rows
// themselves, or the tickets of wider ones. Each piece of the positions deals its own; then each
// bucket's entries are applied, piece after piece. No thread looks at another's share in either
// phase, and a bucket's destination stays in the cache.
#include "templates/cpu/pages.h"
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/start.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kBucketsPerThread = 3;
/// Wide entries use up the lines that are prefetched for them, and have short pages.
constexpr int64_t kMaxWideBuckets = 64;
/// Many narrow entries get at least so many buckets. Successive entries then seldom wait for one
/// cursor, and more of a bucket's destination is in L1.
constexpr int64_t kAmpleBuckets = 64, kPositionsPerAmpleBucket = 16384;
/// With so many entries for each cache line of a bucket's destination, all of that is fetched
/// first.
constexpr int64_t kEntriesPerLine = 2;
constexpr int64_t kMaxPieces = 256;
/// A few threads need spare pieces to even out their pace. Many can't afford the short pages.
constexpr int64_t kMinPieces = 16;
constexpr int64_t kAmplePageEntries = 256;
/// A hash table of halves has at least this many slots for each key, and should fit a core's cache.
constexpr int64_t kSlotsPerKey = 3;
constexpr int64_t kHalvesPerBucket = 1024;
constexpr int64_t kTablesPerThread = 2;
/// One thread starts all the seams between buckets, so a bucket is at least this many seams long.
constexpr int64_t kSeamsPerBucket = 16;

bool rounds_once(const Facts& facts) { return allows(facts, Strategy::Grouped); }
int64_t slot_bytes(const Facts& facts) {
  return kEntryKeyBytes + facts.width * facts.accumulator_size;
}

int64_t dealt_bytes(const Facts& facts, Strategy strategy) {
  return strategy == Strategy::Ticketed ? facts.ticket_bytes
                                        : entry_bytes(row_bytes(facts) / facts.twins);
}

/// The most that one position takes, with its share of partly empty pages and of their links.
int64_t position_bytes(const Facts& facts, Strategy strategy) {
  return ((dealt_bytes(facts, strategy) + 1) * (kPagesPerBucket + 1) / kPagesPerBucket + 1) *
         facts.twins;
}

/// A sum of halves can't be cut into rounds, since each would round it.
int64_t round_positions(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  return rounds_once(facts) ? INT64_MAX
                            : max(tuning.round_bytes / position_bytes(facts, strategy), 1);
}

/// How a round is cut. Each copy of the destination has so many pieces and buckets.
struct Layout {
  int64_t pieces, buckets, shift;
  PageLayout pages;
};

/// `positions` are those that a round deals for each of the copies.
Layout lay_out(const Facts& facts, const Context& context, const Choice& choice, int64_t positions,
               int64_t copies) {
  const int64_t threads = divide_up(choice.pieces, copies);
  const Tuning& tuning = *context.tuning;
  const int64_t entry = dealt_bytes(facts, choice.strategy);
  int64_t wanted = threads == 1 ? 1 : threads * kBucketsPerThread;
  // The rows that tickets lead to pass through the cache too.
  const int64_t room = tuning.core_cache / (choice.strategy == Strategy::Ticketed ? 4 : 2);
  if (positions > tuning.core_cache / kCacheLine)
    wanted = max(wanted, choice.strategy == Strategy::Ticketed
                             ? facts.key_span / max(room, 1)
                             : divide_up(facts.key_span, max(room, 1)));
  if (choice.strategy != Strategy::Ticketed && threads > 1)
    wanted =
        max(wanted, min(min(positions / kPositionsPerAmpleBucket, facts.key_span / kMaxPageBytes),
                        kAmpleBuckets));
  if (rounds_once(facts)) wanted = max(wanted, positions / kHalvesPerBucket);
  const int64_t most =
      clamp(positions / (kMinPageEntries * kPagesPerBucket), 1,
            min(entry > kCacheLine / 2 ? kMaxWideBuckets : kMaxBuckets, kMaxBuckets / copies));
  const int64_t shift = min(bits_for(divide_up(facts.key_span, min(wanted, most))), 31);
  const int64_t buckets = ((facts.key_span - 1) >> shift) + 1;
  const int64_t pieces = clamp(
      positions / (buckets * kMinPageEntries * kPagesPerBucket), 1,
      threads == 1 ? 1
                   : clamp(positions / (buckets * kAmplePageEntries * kPagesPerBucket),
                           min(threads, kMaxPieces), clamp(2 * threads, kMinPieces, kMaxPieces)));
  return {.pieces = pieces,
          .buckets = buckets,
          .shift = shift,
          .pages = lay_out_pages(divide_up(positions, pieces) * facts.twins, entry, buckets)};
}

/// How many bytes from its key an entry may write to: its row, or the stack of a ticket.
int64_t entry_reach(const Facts& facts) {
  return (facts.span - (facts.key_span - 1)) * max(facts.ticket_rows, 1);
}

/// Whether the buckets cover a new destination in parts that are far longer than a seam, and that
/// fit a core's cache.
bool can_start_by_buckets(const Job& job, const Context& context, const Layout& layout) {
  const Facts& facts = job.facts;
  const int64_t part = int64_t{1} << layout.shift;
  return !rounds_once(facts) && facts.low == 0 && facts.key_low == 0 &&
         facts.span == bytes_to_start(job, context) &&
         part >= kSeamsPerBucket * entry_reach(facts) && part <= context.tuning->core_cache;
}

/// One of the rounds of a job. Its buckets are numbered through all copies of the destination.
class Round {
 public:
  Round(const Job& job, const Context& context, bool tickets, const Target& target,
        const Layout& layout, char* memory)
      : job_(job),
        context_(context),
        target_(target),
        layout_(layout),
        memory_(memory),
        buckets_(target.copies * layout.buckets),
        tickets_(tickets),
        deal_(kernel(job, context, tickets ? Part::Issue : Part::Deal)),
        apply_(kernel(job, context, tickets ? Part::Redeem : Part::Apply)) {}

  /// Deals part `round` of each copy's positions.
  Status deal(int64_t round, int64_t rounds) {
    for (int64_t bucket = 0; bucket < buckets_; ++bucket) bytes_[bucket] = 0;
    return status_of(for_each(context_, target_.copies * layout_.pieces, [&](int64_t index) {
      const int64_t copy = index / layout_.pieces;
      Piece piece = cut(target_.positions, target_.copies, copy, target_.unit);
      piece = part_of(part_of(piece, rounds, round), layout_.pieces, index % layout_.pieces);
      piece.low = job_.facts.key_low;
      Dealer dealer{
          .deal = {.piece = piece, .shift = layout_.shift, .turn_page = Dealer::turn_page},
          .pages = pages_of(index)};
      for (int64_t bucket = 0; bucket < layout_.buckets; ++bucket) dealer.start_page(bucket);
      const int64_t outcome = deal_(&job_, context_.arrays, &dealer.deal.piece);
      for (int64_t bucket = 0; bucket < layout_.buckets; ++bucket) {
        __atomic_fetch_add(&bytes_[copy * layout_.buckets + bucket], dealer.close(bucket),
                           __ATOMIC_RELAXED);
      }
      return outcome;
    }));
  }

  /// With `unset`, each bucket first gives its part of the destination its start, which also brings
  /// that into the cache.
  Status apply(int64_t threads, bool unset) {
    if (rounds_once(job_.facts)) return apply_halves(threads);
    // A bucket's last rows may reach into the next one's part, so those seams come first.
    const int64_t seam = unset ? entry_reach(job_.facts) : 0;
    for (int64_t bucket = 0; unset && bucket < buckets_; ++bucket)
      start_range(job_, context_, bucket_begin(bucket),
                  min(bucket_begin(bucket) + seam, job_.facts.span));
    uint8_t order[kMaxBuckets];
    list_heavy_first(order);
    return status_of(for_each(context_, buckets_, [&](int64_t task) {
      const int64_t bucket = order[task];
      if (unset) {
        start_range(job_, context_, bucket_begin(bucket) + seam,
                    bucket + 1 == buckets_ ? job_.facts.span : bucket_begin(bucket + 1));
      }
      const bool cached = !tickets_ && (unset || fetch_part(bucket));
      apply_bucket(bucket, {.piece = {.traffic = cached ? Traffic::Cached : Traffic::Fetched}});
      return 0;
    }));
  }

 private:
  static Piece part_of(const Piece& whole, int64_t parts, int64_t index) {
    const Piece part = cut(whole.end - whole.begin, parts, index, 1);
    return {.begin = whole.begin + part.begin, .end = whole.begin + part.end};
  }

  [[nodiscard]] Pages pages_of(int64_t piece) const { return {layout_.pages, memory_, piece}; }

  /// The least of its keys, counted from the job's least.
  [[nodiscard]] int64_t bucket_begin(int64_t bucket) const {
    return bucket % layout_.buckets << layout_.shift;
  }

  [[nodiscard]] char* bucket_destination(int64_t bucket) const {
    return target_.destination + bucket / layout_.buckets * target_.copy_bytes +
           job_.facts.key_low + bucket_begin(bucket);
  }

  [[nodiscard]] int64_t count_entries(int64_t bucket) const {
    return bytes_[bucket] / layout_.pages.entry_bytes;
  }

  /// A heavy bucket that began late would keep all other threads waiting. The rest stay in order,
  /// so that a thread tends to get the same ones in each call.
  void list_heavy_first(uint8_t* order) const {
    static_assert(kMaxBuckets <= 256);
    int64_t all = 0;
    for (int64_t bucket = 0; bucket < buckets_; ++bucket) all += bytes_[bucket];
    const int64_t heavy = all / buckets_ * 3 / 2;
    for (int64_t bucket = 0; bucket < buckets_; ++bucket) {
      int64_t at = bucket;
      for (; at > 0 && bytes_[bucket] > max(heavy, bytes_[order[at - 1]]); --at)
        order[at] = order[at - 1];
      order[at] = static_cast<uint8_t>(bucket);
    }
  }

  /// Fetches a bucket's part of the destination in one sweep, if it fits the core's cache and its
  /// entries reach most of it. The kernel then needn't prefetch for each entry.
  [[nodiscard]] bool fetch_part(int64_t bucket) const {
    const int64_t bytes =
        min(int64_t{1} << layout_.shift, job_.facts.key_span - bucket_begin(bucket));
    if (bytes > context_.tuning->core_cache / 2 ||
        count_entries(bucket) < bytes / kCacheLine * kEntriesPerLine)
      return false;
    const char* part = bucket_destination(bucket);
    for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(part + at, 0, 2);
    return true;
  }

  void apply_bucket(int64_t bucket, ApplyPiece page) const {
    page.destination = bucket_destination(bucket);
    // Each page waits until the one that follows it is known.
    const auto advance = [&](const char* following, int64_t bytes) {
      page.following = following;
      page.following_count = bytes / layout_.pages.entry_bytes;
      // The kernel prefetches only as much of that page as its own is long.
      for (int64_t at = page.piece.end * layout_.pages.entry_bytes; at < bytes; at += kCacheLine)
        __builtin_prefetch(following + at);
      if (page.piece.end > 0) apply_(&job_, context_.arrays, &page.piece);
      page.entries = following;
      page.piece.end = page.following_count;
    };
    const int64_t first = bucket / layout_.buckets * layout_.pieces;
    for (int64_t piece = first; piece < first + layout_.pieces; ++piece)
      pages_of(piece).for_each_page(bucket % layout_.buckets, advance);
    advance(page.entries, 0);
  }

  /// With this many bits, a table has a slot for each key that a bucket can hold, and needs no
  /// hashing.
  [[nodiscard]] int64_t whole_bits() const {
    const int64_t apart = power_of_two_below(bytes_between_keys(job_.facts));
    return max(layout_.shift - bits_for(apart), 1);
  }

  /// The size of a bucket's hash table, or 0 if the bucket is empty.
  [[nodiscard]] int slot_bits(int64_t bucket) const {
    return static_cast<int>(min(bits_for(kSlotsPerKey * count_entries(bucket)), whole_bits()));
  }

  /// Each task has one table, which its buckets use in turn.
  Status apply_halves(int64_t threads) {
    const int64_t tasks = threads == 1 ? 1 : min(threads * kTablesPerThread, layout_.buckets);
    int bits[kMaxBuckets];
    int64_t starts[kMaxBuckets + 1] = {};
    for (int64_t bucket = 0; bucket < layout_.buckets; ++bucket) {
      bits[bucket] = slot_bits(bucket);
      int64_t& bytes = starts[bucket % tasks + 1];
      bytes = max(bytes, slot_bytes(job_.facts) << bits[bucket]);
    }
    for (int64_t task = 0; task < tasks; ++task) starts[task + 1] += starts[task];
    const Scratch tables(context_, starts[tasks]);
    if (tables.data() == nullptr) return Status::NoMemory;
    return status_of(for_each(context_, tasks, [&](int64_t task) {
      char* table = tables.data() + starts[task];
      for (int64_t bucket = task; bucket < layout_.buckets; bucket += tasks) {
        if (bits[bucket] == 0) continue;
        __builtin_memset(table, kNoEntryKey & 0xff, slot_bytes(job_.facts) << bits[bucket]);
        const uint64_t scaling = uint64_t{1} << (64 - max(layout_.shift, 1));
        apply_bucket(bucket,
                     {.totals = table,
                      .slot_bits = bits[bucket],
                      .multiplier = bits[bucket] == whole_bits() ? scaling : kHashMultiplier});
      }
      return 0;
    }));
  }

  const Job& job_;
  const Context& context_;
  const Target& target_;
  const Layout& layout_;
  char* memory_;
  int64_t buckets_;
  bool tickets_;
  Kernel deal_, apply_;
  alignas(kCacheLine) int64_t bytes_[kMaxBuckets] = {};  ///< Of each bucket's entries.
};

}  // namespace

int64_t partitioned_bound(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  if (!has_choice(facts, tuning)) return 0;
  const int64_t positions = min(facts.positions, round_positions(facts, strategy, tuning));
  const int64_t entry = dealt_bytes(facts, strategy);
  const int64_t table = rounds_once(facts) ? 2 * kSlotsPerKey * slot_bytes(facts) : 0;
  // A bucket of a piece has at least one page however few its entries, and a piece some padding.
  const int64_t least = kMaxBuckets * (kMinPageEntries * entry + 2 * kCacheLine);
  return min(times(positions, position_bytes(facts, strategy) + 4 * facts.twins + table),
             INT64_MAX / 2) +
         least;
}

Status run_partitioned(const Attempt& attempt) {
  const Facts& facts = attempt.job.facts;
  const bool tickets = attempt.choice.strategy == Strategy::Ticketed;
  return partition(attempt.job, attempt.context, attempt.choice,
                   {.positions = facts.positions / (tickets ? facts.ticket_rows : 1),
                    .destination = attempt.context.arrays[facts.destination],
                    .unset = attempt.unset});
}

Status partition(const Job& job, const Context& context, const Choice& choice,
                 const Target& target) {
  const int64_t threads = choice.pieces;
  if (target.positions == 0) return Status::Ok;
  if (target.positions > INT64_MAX / 1024) return Status::NoMemory;
  if (job.facts.key_span > kMaxBuckets / target.copies << 31) return Status::Declined;
  const int64_t rounds =
      (target.positions - 1) / round_positions(job.facts, choice.strategy, *context.tuning) + 1;
  if (rounds > 1 && check_before_writing(job, context) != Status::Ok) return Status::Failed;
  const int64_t longest = cut(target.positions, target.copies, 0, target.unit).end;
  const Layout layout =
      lay_out(job.facts, context, choice, divide_up(longest, rounds), target.copies);
  const Scratch scratch(context, target.copies * layout.pieces * layout.pages.piece_bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;

  const bool by_buckets = target.unset && can_start_by_buckets(job, context, layout) &&
                          (threads > 1 || context.threads == 1);
  if (target.unset && !by_buckets) start_whole(job, context);

  Context own = context;
  if (threads == 1) own.threads = 1;
  Round round(job, own, choice.strategy == Strategy::Ticketed, target, layout, scratch.data());
  for (int64_t index = 0; index < rounds; ++index) {
    Status status = round.deal(index, rounds);
    if (status == Status::Ok) status = round.apply(threads, by_buckets && index == 0);
    if (status != Status::Ok) return status;
  }
  return Status::Ok;
}

}  // namespace indexjit::cpu
