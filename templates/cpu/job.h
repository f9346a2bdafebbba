// The contract between generated kernels and the driver that runs them. Every field is 8 bytes
// wide, so that generated code can address and build these structures as arrays of words.
#pragma once

#include "templates/cpu/strategy.h"
#include "templates/cpu/tuning.h"

namespace indexjit::cpu {

/// What a kernel returns instead of a count.
inline constexpr int64_t kFailed = -1;    ///< An index is out of bounds, or a divisor zero.
inline constexpr int64_t kOverflow = -2;  ///< A log is full.

/// The key of a position that is skipped.
inline constexpr int64_t kNoKey = INT64_MIN;

inline constexpr int64_t kCacheLine = 64;
inline constexpr uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;  ///< 2^64 over the golden ratio.

/// How much a job moves, which decides how it best fetches and copies.
enum class Traffic : int64_t {
  Cached,    ///< Too little to wait for memory.
  Fetched,   ///< Later elements and rows are prefetched along the way.
  Streamed,  ///< Also, the rows written would only push the rows read out of the cache.
};

/// One kernel call's share of a job. A part that needs more gets one of the structures below, each
/// of which starts with a piece.
struct Piece {
  int64_t begin = 0, end = 0;  ///< Positions, or entries of a list.
  int64_t low = 0, high = 0;   ///< The keys that are its own, or that buckets count from.
  int64_t first_column = 0, last_column = INT64_MAX;  ///< Only a banded program heeds these.
  Traffic traffic = Traffic::Fetched;
  int64_t* keys = nullptr;
  const int64_t* positions = nullptr;
};

/// For a compaction: the rows of the result that it may fill.
struct CompactPiece {
  Piece piece;
  int64_t first_row, end_row;
};

/// For the parts that sum into scratch memory, and the one that merges it.
struct SumPiece {
  Piece piece;
  char* totals = nullptr;    ///< For each key, `copies` rows of `width` accumulators.
  int64_t first_offset = 0;  ///< In the destination, of the first element of a private copy.
  int64_t copies = 1;
  int64_t width = 1;
  int64_t capacity = 0;  ///< The keys that a log has room for.
  char* destination = nullptr;
  /// If 1, `Part::Private` may read all of the copy, to skip the values that can't change it.
  int64_t sieves = 0;
  /// What `Part::Private` last returned for this copy: 1 if a maximum may have put a -0 there.
  int64_t has_minus_zero = 0;
  int64_t dominant = 0;  ///< For `Part::Dominant`: any key that the destination has.
};

/// For `Part::Segments`. Positions before `shared_end` go on with a segment that an earlier piece
/// began, so they go into the row of `totals`, and their key into `keys`.
struct SegmentPiece {
  Piece piece;
  int64_t shared_end = 0;
  char* totals = nullptr;
  /// Where the job `rounds`, the row for any other totals that still lack terms. It ends up with
  /// those of a segment that a later piece goes on with.
  char* unfinished = nullptr;
  /// Segments of up to so many narrow rows or scalars may all take that many, and so no branch of
  /// their own.
  int64_t reach = 0;
};
/// A reach is a multiple of the first, and at most the second.
inline constexpr int kReachStep = 4, kMostReach = 32;
/// So many segments of scalars share the shuffles that bring their lanes together. Given a reach,
/// which for them is whole vectors, they go side by side if none is longer than the second.
inline constexpr int kSegmentsTogether = 4, kMostUnevenLength = 256;

/// A run is summed in this many lanes on every CPU, since that decides how it rounds.
inline constexpr int kRunLanes = 16;
/// Likewise, runs of equal keys are cut after so many positions, and their parts added in order.
inline constexpr int kRunBlock = 512;
/// The widest rows that are summed by runs, a column at a time.
inline constexpr int kMaxRunWidth = 4;

/// The totals that a dominant key's positions take in turn, by the low bits of their coordinate. A
/// piece ends by adding them to its copy in order. It decides how a sum rounds.
inline constexpr int kDominantCopies = 8;

inline constexpr int kHotTableBits = 11;
/// Narrow rows may have this many copies of a hot key's accumulators, which positions take in turn,
/// so that an add needn't wait for the one before. It decides how a sum rounds.
inline constexpr int kHotCopies = 4;

/// The copies that an entry has room for, which makes it a multiple of 16 bytes.
constexpr int64_t hot_copies(int64_t accumulator_size) {
  return accumulator_size < 4 ? 16 / accumulator_size : kHotCopies;
}

struct HotPiece {
  SumPiece sum;
  /// The log starts with an entry for each item of these bytes of keys, which need no hashing.
  int64_t window_low, window_bytes;
  uint64_t multiplier;  ///< A key's slot is the top bits of its product with this.
  /// For a key that isn't in its slot. It may change the multiplier. Null means the log is full.
  char* (*miss)(HotPiece* piece, int64_t key);
  int64_t slot_keys[1 << kHotTableBits];
  char* slot_totals[1 << kHotTableBits];
};

/// An entry is a key's offset within its bucket, as 32 bits, and then the values of its row, or its
/// ticket.
inline constexpr int64_t kEntryKeyBytes = 4;
constexpr int64_t entry_bytes(int64_t row_bytes) { return (kEntryKeyBytes + row_bytes + 3) & ~3; }
/// No entry has this key, since a bucket spans at most 2^31 bytes.
inline constexpr uint32_t kNoEntryKey = 0xffffffff;

/// Each bucket that is being filled keeps a few lines of L1 busy.
inline constexpr int64_t kMaxBuckets = 256;
inline constexpr int64_t kPageBytesAhead = 2 * kCacheLine;

struct DealPiece {
  Piece piece;
  int64_t shift;  ///< A key's bucket is (key - low) >> shift.
  void (*turn_page)(DealPiece* piece, int64_t bucket);
  // The free part of the page that each bucket is filling.
  char* next[kMaxBuckets];
  char* end[kMaxBuckets];
};

struct ApplyPiece {
  Piece piece;
  const char* entries;
  const char* following;  ///< The next call's entries, to prefetch for.
  int64_t following_count;
  char* destination;  ///< Where the bucket's keys count from.
  /// For sums of halves, a hash table: in each slot an entry's key, and a float32 for each column.
  char* totals;
  int64_t slot_bits;
  uint64_t multiplier;  ///< A key's slot is the top bits of its product with this.
};

/// At which of its points a job's own kernels make a check too.
enum class Cover : int64_t {
  None,
  All,
  Members,  ///< At those that are in a segment, which mostly are all.
};

/// As `indexjit::Duplicates`.
enum class Hint : uint8_t { Auto, Rare, Frequent, Sorted };

/// What the driver knows of a statement before it looks at the indices. All but the costs and
/// `fetch_depth` follow from shapes and strides alone.
template <class N>
struct BasicFacts {
  N positions;
  N width;    ///< Elements in a row; 1 without rows.
  N tile;     ///< Columns to take through many positions at a time; 0 means all of them.
  N strided;  ///< 1 if a row's elements lie apart in some array, so that it runs in blocks.
  N banded;   ///< 1 if a list of positions can be run for only some of the columns.
  N slice;    ///< Positions in different runs of this many never meet in the destination.
  N run;      ///< Each run of this many positions has one key, whatever the indices are.
  N pass;     ///< The extent of the last axis of the positions.
  N abreast;  ///< `Part::Direct` is fastest on whole groups of so many slices.
  N stretch;  ///< If not 0, it takes each run of so many positions in vectors, and so do checks.
  N twins;    ///< The keys of a position: 1, unless each of its columns has its own.
  N cost;     ///< Estimated picoseconds on one thread; 0 forbids threads.
  N scatter_cost;  ///< What that counts, for each position, for reaching its destination.
  N chain_cost;    ///< Of gathering, for each position, what its indices and condition need.
  N scan_cost;     ///< Of an owner's look at a position.
  N strategies;    ///< The bits of those that are right for this statement.
  N hint;
  N exact;         ///< 1 if the order of the updates can't change the result.
  N sieves;        ///< 1 if `Part::Private` may be able to skip most values of an extreme.
  N holds_totals;  ///< 1 if `Part::Held` can stand in for `Part::Hot`.
  N destination;   ///< Its place in `Context::arrays`.
  N swapped;       ///< 1 if its byte order isn't the CPU's.
  N item_size, accumulator_size;
  N low, span;          ///< The bytes of the destination that the statement can reach.
  N key_low, key_span;  ///< The same for the keys alone.
  N identity_low, identity_high;
  N offsets;  ///< The place in `Context::arrays` of the offsets that end ragged segments, or -1.
  N first_offset, offset_size;  ///< Bytes: where in that array they begin, and of each.
  N segments;                   ///< How many of those there are.
  N short_row_cost;  ///< Of each row or vector within a `SegmentPiece::reach`; 0 if none.
  N buffers_rows;    ///< 1 if it works those rows out beforehand.
  N unset_bytes;     ///< If not 0, the size of a new destination, which is to start as zeros or
                     ///< identities.
  N starts_at_zero;
  N kernel_starts;  ///< 1 if the kernel sees to that, given any positions.
  N averages;       ///< 1 if each segment's total is to be divided by its length.
  N rounds;         ///< 1 if the destination holds halves, at half of the float32 totals' offsets.
  N ticket_bytes;   ///< Of an entry of `Part::Issue`.
  N ticket_rows;    ///< The positions that each of those stands for.
  N read_bytes;     ///< The most memory that its loads can touch, each counted apart.
  N walks_rows;     ///< With tickets: 1 if rows of values are read in the order of the positions.
  /// 1 if each position, or each that a mask keeps, sets all of its row, right behind the one
  /// before, and nothing reads the destination.
  N fills_in_order;
  N arrays;  ///< It uses only the first so many of `Context::arrays`.
  /// Kernels prefetch rows this many times the tuning's distance ahead.
  N fetch_depth;

  template <class F>
  auto map(F f) const -> BasicFacts<decltype(f(positions))> {
    return {.positions = f(positions),
            .width = f(width),
            .tile = f(tile),
            .strided = f(strided),
            .banded = f(banded),
            .slice = f(slice),
            .run = f(run),
            .pass = f(pass),
            .abreast = f(abreast),
            .stretch = f(stretch),
            .twins = f(twins),
            .cost = f(cost),
            .scatter_cost = f(scatter_cost),
            .chain_cost = f(chain_cost),
            .scan_cost = f(scan_cost),
            .strategies = f(strategies),
            .hint = f(hint),
            .exact = f(exact),
            .sieves = f(sieves),
            .holds_totals = f(holds_totals),
            .destination = f(destination),
            .swapped = f(swapped),
            .item_size = f(item_size),
            .accumulator_size = f(accumulator_size),
            .low = f(low),
            .span = f(span),
            .key_low = f(key_low),
            .key_span = f(key_span),
            .identity_low = f(identity_low),
            .identity_high = f(identity_high),
            .offsets = f(offsets),
            .first_offset = f(first_offset),
            .offset_size = f(offset_size),
            .segments = f(segments),
            .short_row_cost = f(short_row_cost),
            .buffers_rows = f(buffers_rows),
            .unset_bytes = f(unset_bytes),
            .starts_at_zero = f(starts_at_zero),
            .kernel_starts = f(kernel_starts),
            .averages = f(averages),
            .rounds = f(rounds),
            .ticket_bytes = f(ticket_bytes),
            .ticket_rows = f(ticket_rows),
            .read_bytes = f(read_bytes),
            .walks_rows = f(walks_rows),
            .fills_in_order = f(fills_in_order),
            .arrays = f(arrays),
            .fetch_depth = f(fetch_depth)};
  }
};
using Facts = BasicFacts<int64_t>;

struct Job;
using Kernel = int64_t (*)(const Job* job, char* const* arrays, Piece* piece);

/// A lowered statement with its numbers, ready for any arrays of the right layout.
struct Job {
  const int64_t* arguments;
  Facts facts;
  Kernel kernels[kParts];  ///< A null one is fetched through `Context::resolve`.
  const Job* next_check;   ///< From the main job, a list of the checks that go with it.
  Cover covered;           ///< Of a check: how far the main job makes it too.
};

using Task = void (*)(void* closure, int64_t index);

inline constexpr int64_t kAsIfCached = 2;

/// A departure from what the driver expects to be fastest. It changes no bit of the result.
struct Variation {
  /// Takes the strategy in this place of the shortlist. If there is none, the driver sets it to 0.
  int64_t rank = 0;
  /// If 1, makes the other choice about streaming a large result, and otherwise about prefetching.
  /// `kAsIfCached` takes `Traffic::Cached`, which suits indices that keep to a few lines or rows.
  int64_t other_traffic = 0;
  /// If 1, this is only a trial: the job is `Declined` unless that place has a strategy, all of
  /// whose kernels are ready.
  int64_t tentative = 0;
};

/// One call's arrays, and the only ways in which the driver reaches threads and memory.
struct Context {
  char* const* arrays;
  int64_t fresh;  ///< The destination may be left half written after an error.
  int64_t threads;
  const Tuning* tuning;
  int64_t forced;  ///< For tests and benchmarks: the bit of the strategy to use where it is right.
  Variation* variation;  ///< May be null.
  void* user;
  void (*parallel_for)(void* user, int64_t count, Task task, void* closure);
  void* (*allocate)(void* user, int64_t bytes);  ///< Aligned to 64 bytes, or null.
  void (*release)(void* user, void* memory, int64_t bytes);
  /// Unless the kernel is `needed`, it may give null and spare the call the wait for a compile.
  Kernel (*resolve)(void* user, const Job* job, Part part, bool needed);
  /// If not 0, the size of a destination that must start as zeros, but was not cleared.
  int64_t uncleared_bytes = 0;
};

}  // namespace indexjit::cpu
