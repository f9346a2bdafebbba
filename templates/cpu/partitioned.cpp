// The strategies for scattered keys that deal entries to buckets, each a range of keys: narrow rows
// themselves, or the tickets of wider ones. Each piece of the positions deals its own; then each
// bucket's entries are applied, piece after piece. No thread looks at another's share in either
// phase, and a bucket's destination stays in the cache.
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
/// Every bucket of every piece leaves a page partly empty, so it should fill this many.
constexpr int64_t kPagesPerBucket = 4;
constexpr int64_t kMinPageEntries = 16;
constexpr int64_t kAmplePageEntries = 64;
constexpr int64_t kMaxPageBytes = 4096;
/// A hash table of halves has at least this many slots for each key, and should fit a core's cache.
constexpr int64_t kSlotsPerKey = 3;
constexpr int64_t kHalvesPerBucket = 4096;
constexpr int64_t kTablesPerThread = 2;
/// One thread starts all the seams between buckets, so a bucket is at least this many seams long.
constexpr int64_t kSeamsPerBucket = 16;

bool rounds_once(const Facts& facts) { return allows(facts, Strategy::Grouped); }
int64_t slot_bytes(const Facts& facts) {
  return kEntryKeyBytes + facts.width * facts.accumulator_size;
}

int64_t dealt_bytes(const Facts& facts, Strategy strategy) {
  return strategy == Strategy::Ticketed ? facts.ticket_bytes : entry_bytes(row_bytes(facts));
}

/// The most that one position takes, with its share of partly empty pages and of their links.
int64_t position_bytes(const Facts& facts, Strategy strategy) {
  return (dealt_bytes(facts, strategy) + 1) * (kPagesPerBucket + 1) / kPagesPerBucket + 1;
}

/// A sum of halves can't be cut into rounds, since each would round it.
int64_t round_positions(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  return rounds_once(facts) ? INT64_MAX
                            : max(tuning.round_bytes / position_bytes(facts, strategy), 1);
}

/// How a round is cut. A piece's memory holds where each bucket ends, a link from each page to the
/// next of its bucket, and the pages. Each bucket starts on the page of its own number.
struct Layout {
  int64_t pieces, buckets, shift;
  int64_t entry_bytes, page_bytes, pages;
  int64_t links_at, pages_at, piece_bytes;
};

Layout lay_out(const Facts& facts, const Context& context, const Choice& choice,
               int64_t positions) {
  const int64_t threads = choice.pieces;
  const Tuning& tuning = *context.tuning;
  Layout layout{.entry_bytes = dealt_bytes(facts, choice.strategy)};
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
  const int64_t most = clamp(positions / (kMinPageEntries * kPagesPerBucket), 1,
                             layout.entry_bytes > kCacheLine / 2 ? kMaxWideBuckets : kMaxBuckets);
  layout.shift = min(bits_for(divide_up(facts.key_span, min(wanted, most))), 31);
  layout.buckets = ((facts.key_span - 1) >> layout.shift) + 1;
  layout.pieces = clamp(
      positions / (layout.buckets * kMinPageEntries * kPagesPerBucket), 1,
      threads == 1 ? 1
                   : clamp(positions / (layout.buckets * kAmplePageEntries * kPagesPerBucket),
                           min(threads, kMaxPieces), clamp(2 * threads, kMinPieces, kMaxPieces)));
  const int64_t length = divide_up(positions, layout.pieces);
  // An odd number of entries keeps the pages' starts out of each other's cache sets.
  const int64_t entries = (clamp(length / (layout.buckets * kPagesPerBucket), kMinPageEntries,
                                 kMaxPageBytes / layout.entry_bytes) -
                           1) |
                          1;
  layout.page_bytes = entries * layout.entry_bytes;
  layout.pages = layout.buckets + length / entries;
  layout.links_at = layout.buckets * 8;
  layout.pages_at = round_up(layout.links_at + layout.pages * 8, kCacheLine);
  layout.piece_bytes = round_up(layout.pages_at + layout.pages * layout.page_bytes, kCacheLine);
  return layout;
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

/// One piece's pages.
struct Pages {
  static constexpr int64_t kLast = -1;

  Pages(const Layout& layout, char* memory, int64_t piece)
      : bytes(layout.page_bytes),
        ends(reinterpret_cast<char**>(memory + piece * layout.piece_bytes)),
        links(reinterpret_cast<int64_t*>(memory + piece * layout.piece_bytes + layout.links_at)),
        first(memory + piece * layout.piece_bytes + layout.pages_at) {}

  [[nodiscard]] char* page(int64_t number) const { return first + number * bytes; }

  /// Calls `visit(entries, bytes)` for each page of the bucket, in order.
  template <class Visit>
  void for_each_page(int64_t bucket, Visit visit) const {
    int64_t number = bucket;
    for (; links[number] != kLast; number = links[number]) visit(page(number), bytes);
    visit(page(number), ends[bucket] - page(number));
  }

  int64_t bytes;
  char** ends;
  int64_t* links;
  char* first;
};

struct Dealer {
  DealPiece deal;
  Pages pages;
  int64_t used;
  int64_t filling[kMaxBuckets];  ///< The number of each bucket's page.

  void start_page(int64_t bucket) {
    filling[bucket] = used;
    pages.links[used] = Pages::kLast;
    deal.next[bucket] = pages.page(used++);
    deal.end[bucket] = pages.page(used);
    // The kernel prefetches within a page, which leaves the start of each.
    for (int64_t at = 0; at <= kPageBytesAhead; at += kCacheLine)
      __builtin_prefetch(pages.page(used) + at);
  }
};

void turn_page(DealPiece* piece, int64_t bucket) {
  auto& dealer = *reinterpret_cast<Dealer*>(piece);
  dealer.pages.links[dealer.filling[bucket]] = dealer.used;
  dealer.start_page(bucket);
}

class Round {
 public:
  Round(const Job& job, const Context& context, bool tickets, const Layout& layout, char* memory)
      : job_(job),
        context_(context),
        layout_(layout),
        memory_(memory),
        tickets_(tickets),
        deal_(kernel(job, context, tickets ? Part::Issue : Part::Deal)),
        apply_(kernel(job, context, tickets ? Part::Redeem : Part::Apply)) {}

  Status deal(const Share& share) {
    return status_of(for_each(context_, layout_.pieces, [&](int64_t index) {
      const Piece own = cut(share.end - share.begin, layout_.pieces, index, 1);
      const Pages pages(layout_, memory_, index);
      Dealer dealer{.deal = {.piece = {.begin = share.begin + own.begin,
                                       .end = share.begin + own.end,
                                       .low = job_.facts.key_low},
                             .shift = layout_.shift,
                             .turn_page = turn_page},
                    .pages = pages,
                    .used = 0};
      for (int64_t bucket = 0; bucket < layout_.buckets; ++bucket) dealer.start_page(bucket);
      const int64_t outcome = deal_(&job_, context_.arrays, &dealer.deal.piece);
      __builtin_memcpy(static_cast<void*>(pages.ends), static_cast<void*>(dealer.deal.next),
                       layout_.links_at);
      return outcome;
    }));
  }

  /// With `unset`, each bucket first gives its part of the destination its start, which also brings
  /// that into the cache.
  Status apply(char* destination, int64_t threads, bool unset) {
    if (rounds_once(job_.facts)) return apply_halves(destination, threads);
    // A bucket's last rows may reach into the next one's part, so those seams come first.
    const int64_t seam = unset ? entry_reach(job_.facts) : 0;
    for (int64_t bucket = 0; unset && bucket < layout_.buckets; ++bucket)
      start_range(job_, context_, bucket_begin(bucket),
                  min(bucket_begin(bucket) + seam, job_.facts.span));
    return status_of(for_each(context_, layout_.buckets, [&](int64_t bucket) {
      if (unset) {
        const bool last = bucket + 1 == layout_.buckets;
        start_range(job_, context_, bucket_begin(bucket) + seam,
                    last ? job_.facts.span : bucket_begin(bucket + 1));
      }
      const bool cached = !tickets_ && (unset || fetch_part(bucket, destination));
      apply_bucket(bucket, {.piece = {.traffic = cached ? Traffic::Cached : Traffic::Fetched},
                            .destination = destination});
      return 0;
    }));
  }

 private:
  [[nodiscard]] int64_t bucket_begin(int64_t bucket) const { return bucket << layout_.shift; }

  [[nodiscard]] int64_t count_entries(int64_t bucket) const {
    int64_t bytes = 0;
    for (int64_t piece = 0; piece < layout_.pieces; ++piece) {
      Pages(layout_, memory_, piece).for_each_page(bucket, [&](const char*, int64_t more) {
        bytes += more;
      });
    }
    return bytes / layout_.entry_bytes;
  }

  /// Fetches a bucket's part of the destination in one sweep, if it fits the core's cache and its
  /// entries reach most of it. The kernel then needn't prefetch for each entry.
  bool fetch_part(int64_t bucket, const char* destination) const {
    const Facts& facts = job_.facts;
    const int64_t bytes = min(bucket_begin(bucket + 1), facts.key_span) - bucket_begin(bucket);
    if (bytes > context_.tuning->core_cache / 2 ||
        count_entries(bucket) < bytes / kCacheLine * kEntriesPerLine)
      return false;
    const char* part = destination + facts.key_low + bucket_begin(bucket);
    for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(part + at, 0, 2);
    return true;
  }

  void apply_bucket(int64_t bucket, ApplyPiece page) const {
    page.destination += job_.facts.key_low + bucket_begin(bucket);
    // Each page waits until the one that follows it is known.
    const auto advance = [&](const char* following, int64_t bytes) {
      page.following = following;
      page.following_count = bytes / layout_.entry_bytes;
      if (page.piece.end > 0) apply_(&job_, context_.arrays, &page.piece);
      page.entries = following;
      page.piece.end = page.following_count;
    };
    for (int64_t piece = 0; piece < layout_.pieces; ++piece) {
      Pages(layout_, memory_, piece).for_each_page(bucket, advance);
    }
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
  Status apply_halves(char* destination, int64_t threads) {
    const int64_t tasks = threads == 1 ? 1 : min(threads * kTablesPerThread, layout_.buckets);
    int bits[kMaxBuckets];
    int64_t starts[kMaxBuckets + 1] = {};
    for_each(context_, tasks, [&](int64_t task) {
      for (int64_t bucket = task; bucket < layout_.buckets; bucket += tasks) {
        bits[bucket] = slot_bits(bucket);
        starts[task + 1] = max(starts[task + 1], slot_bytes(job_.facts) << bits[bucket]);
      }
      return 0;
    });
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
                     {.destination = destination,
                      .totals = table,
                      .slot_bits = bits[bucket],
                      .multiplier = bits[bucket] == whole_bits() ? scaling : kHashMultiplier});
      }
      return 0;
    }));
  }

  const Job& job_;
  const Context& context_;
  const Layout& layout_;
  char* memory_;
  bool tickets_;
  Kernel deal_, apply_;
};

}  // namespace

int64_t partitioned_bound(const Facts& facts, Strategy strategy, const Tuning& tuning) {
  if (!has_choice(facts, tuning)) return 0;
  const int64_t positions = min(facts.positions, round_positions(facts, strategy, tuning));
  const int64_t entry = dealt_bytes(facts, strategy);
  const int64_t table = rounds_once(facts) ? 2 * kSlotsPerKey * slot_bytes(facts) : 0;
  // A bucket of a piece has at least one page however few its entries, and a piece some padding.
  const int64_t least = kMaxBuckets * (kMinPageEntries * entry + 2 * kCacheLine);
  return min(times(positions, position_bytes(facts, strategy) + 4 + table), INT64_MAX / 2) + least;
}

Status run_partitioned(const Attempt& attempt) {
  const Facts& facts = attempt.job.facts;
  const bool tickets = attempt.choice.strategy == Strategy::Ticketed;
  return partition(attempt.job, attempt.context, attempt.choice,
                   {.begin = 0,
                    .end = facts.positions / (tickets ? facts.ticket_rows : 1),
                    .destination = attempt.context.arrays[facts.destination],
                    .unset = attempt.unset});
}

Status partition(const Job& job, const Context& context, const Choice& choice, const Share& share) {
  const int64_t threads = choice.pieces;
  const int64_t positions = share.end - share.begin;
  if (positions == 0) return Status::Ok;
  if (positions > INT64_MAX / 1024) return Status::NoMemory;
  if (job.facts.key_span > kMaxBuckets << 31) return Status::Declined;
  const int64_t rounds =
      (positions - 1) / round_positions(job.facts, choice.strategy, *context.tuning) + 1;
  if (rounds > 1 && check_before_writing(job, context) != Status::Ok) return Status::Failed;
  const Layout layout = lay_out(job.facts, context, choice, divide_up(positions, rounds));
  const Scratch scratch(context, layout.pieces * layout.piece_bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;

  const bool by_buckets = share.unset && can_start_by_buckets(job, context, layout) &&
                          (threads > 1 || context.threads == 1);
  if (share.unset && !by_buckets) start_whole(job, context);

  Context own = context;
  if (threads == 1) own.threads = 1;
  Round round(job, own, choice.strategy == Strategy::Ticketed, layout, scratch.data());
  for (int64_t index = 0; index < rounds; ++index) {
    const Piece some = cut(positions, rounds, index, 1);
    Status status = round.deal({.begin = share.begin + some.begin, .end = share.begin + some.end});
    if (status == Status::Ok)
      status = round.apply(share.destination, threads, by_buckets && index == 0);
    if (status != Status::Ok) return status;
  }
  return Status::Ok;
}

}  // namespace indexjit::cpu
