// The table of the CPU's strategies: when each is right, its kernels, and its scratch memory.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the driver is freestanding.

namespace indexjit::cpu {

/// The loop shapes that a statement can be compiled to. A position is one point of the
/// statement's axes without its row, counted in C order; a key is the byte offset at which a
/// position's row starts in the destination.
enum class Part : uint8_t {
  Direct,    ///< Runs the positions in order. Returns a count, or where a compaction ended.
  Keys,      ///< Writes each position's key to `keys`.
  Bounds,    ///< Writes bounds on the keys to `keys`. Returns 1 unless it has made all checks.
  Owned,     ///< As `Direct`, for the positions whose key is in [low, high).
  Held,      ///< As `Owned` or `Hot`, with the row of each run of equal keys in registers.
  Listed,    ///< As `Direct`, for the positions in a list.
  Deal,      ///< Appends each position's key and values to the bucket of that key.
  Apply,     ///< Writes what `Deal` has left in a bucket.
  Issue,     ///< As `Deal`, with tickets for values. Its piece counts tickets.
  Redeem,    ///< Works out and writes the row of each ticket in a bucket.
  Grouped,   ///< Reduces each run of equal `keys` over its `positions`, and rounds once.
  Carried,   ///< The same for positions whose equal keys follow each other, without a list.
  Private,   ///< Accumulates into a copy of the destination that starts at `first_offset`.
  Dominant,  ///< The same, but positions take turns at several totals for the `dominant` key.
  Hot,       ///< Accumulates into the rows that a hash table gives for each key.
  Runs,      ///< Logs one key and total for each run of equal keys, and returns how many.
  Segments,  ///< Reduces each segment in registers.
  Merge,     ///< Combines some columns of the logged rows [begin, end) into the destination.
  Widen,     ///< Copies the halves [begin, end) of the destination to float32 totals.
  Narrow,    ///< Rounds those of the totals that have changed back into the destination.
  Round,     ///< Rounds all of the totals [begin, end), for a segment that was reduced in pieces.
};
inline constexpr int kParts = 21;
inline constexpr const char* kPartNames[kParts] = {
    "direct", "keys",  "bounds",   "owned",   "held",    "listed",  "deal",
    "apply",  "issue", "redeem",   "grouped", "carried", "private", "dominant",
    "hot",    "runs",  "segments", "merge",   "widen",   "narrow",  "round"};

/// Those before `Private` apply each element's updates in the order of the view, so that any of
/// them can stand in for another without changing a bit.
enum class Strategy : uint8_t {
  Direct,
  Columns,
  Owned,
  Clustered,
  Held,
  Distinct,
  Partitioned,
  Ticketed,
  Listed,
  Last,
  Grouped,
  Widened,
  Carried,
  Private,
  Dominant,
  Hot,
  Runs,
  Segmented,
  Scan,
  Sort,
};
inline constexpr int kStrategyCount = 20;

constexpr bool reorders(Strategy strategy) {
  return strategy == Strategy::Private || strategy == Strategy::Dominant ||
         strategy == Strategy::Hot || strategy == Strategy::Runs;
}

constexpr int64_t bit(Part part) { return int64_t{1} << static_cast<int>(part); }
constexpr int64_t bit(Strategy strategy) { return int64_t{1} << static_cast<int>(strategy); }

/// What a statement can be, as far as that decides which strategies are right for it.
enum Property : int32_t {
  kScatters = 1 << 0,     ///< Points can meet in one element.
  kAliased = 1 << 1,      ///< Distinct elements of the destination may share memory.
  kOverwrites = 1 << 2,   ///< It is a `set`.
  kHalfSum = 1 << 3,      ///< It scatters, and each element must be rounded only once.
  kReorderable = 1 << 4,  ///< It scatters, and pieces of its updates may be reduced apart.
  kComplex = 1 << 5,
  kOnGrid = 1 << 6,  ///< Every offset lies a whole number of items from the lowest.
  kRows = 1 << 7,
  kWholeRows = 1 << 8,   ///< A position writes all of its row or none, and is checked once.
  kNarrowRows = 1 << 9,  ///< Any row costs less to copy into a bucket than to find again.
  kDenseRows = 1 << 10,  ///< Any row is contiguous in the destination.
  kBands = 1 << 11,      ///< Kernels can be kept to a band of the columns, of any width.
  kBlocks = 1 << 12,     ///< Rows run in tiles, or in transposed blocks.
  /// Each key's positions follow each other, and shapes or offsets say where they end. The
  /// destination's elements are their own accumulators.
  kSegments = 1 << 13,
  kScans = 1 << 14,  ///< See `Listing`.
  kSorts = 1 << 15,
  kTickets = 1 << 16,     ///< A row's values follow from far fewer bytes than they take.
  kFewColumns = 1 << 17,  ///< Any row is baked in, and at most `kMaxRunWidth` wide.
  kHoldsRows = 1 << 18,   ///< Registers can stand in for a row of a reduction's totals.
  kHalves = 1 << 19,      ///< The destination's elements are too narrow to be their own totals.
};

enum class Status : int32_t {
  Ok,
  Failed,
  NoMemory,
  Declined,  ///< A strategy has written nothing, and leaves the job to another.
};

template <class N>
struct BasicFacts;
struct Attempt;
struct Tuning;

/// Runs a strategy's phases. It must not touch the destination until every index has passed.
using Run = Status(const Attempt& attempt);
/// The most scratch memory that it takes where it may be chosen, with any indices and threads.
using ScratchBound = int64_t(const BasicFacts<int64_t>& facts, Strategy strategy,
                             const Tuning& tuning);

Run run_directly, run_in_columns, run_owned, run_clustered, run_held, run_distinct, run_partitioned,
    run_lists, run_last, run_widened, run_carried, run_private, run_logged, run_segmented, run_scan,
    run_sort;
ScratchBound distinct_bound, partitioned_bound, lists_bound, widened_bound, private_bound,
    dominant_bound, logged_bound, segmented_bound, sort_bound;

struct StrategyRow {
  const char* name;
  int needs = 0, forbids = 0;  ///< It is right for the statements with, and without, these.
  int64_t parts;               ///< The bits of its kernels.
  Run* run;
  ScratchBound* scratch = nullptr;  ///< Null if it takes none.
  bool starts = false;              ///< It gives a new destination its start itself.
};

// clang-format off
/// In the order of `Strategy`.
inline constexpr StrategyRow kStrategies[kStrategyCount] = {
    {.name = "direct", .forbids = kHalfSum | kScans | kSorts, .parts = bit(Part::Direct),
     .run = run_directly},
    {.name = "columns", .needs = kBands, .forbids = kHalfSum, .parts = bit(Part::Direct),
     .run = run_in_columns},
    {.name = "owned", .needs = kScatters, .forbids = kAliased | kHalfSum | kBlocks,
     .parts = bit(Part::Owned), .run = run_owned},
    {.name = "clustered", .needs = kScatters | kWholeRows, .forbids = kAliased | kHalfSum | kBlocks,
     .parts = bit(Part::Bounds) | bit(Part::Direct) | bit(Part::Owned), .run = run_clustered},
    {.name = "held", .needs = kScatters | kHoldsRows | kWholeRows | kDenseRows,
     .forbids = kAliased | kBlocks | kFewColumns | kHalves,
     .parts = bit(Part::Bounds) | bit(Part::Held), .run = run_held},
    {.name = "distinct", .needs = kScatters | kRows, .forbids = kAliased | kHalfSum,
     .parts = bit(Part::Keys) | bit(Part::Direct) | bit(Part::Listed), .run = run_distinct,
     .scratch = distinct_bound},
    {.name = "partitioned", .needs = kScatters | kWholeRows | kNarrowRows, .forbids = kAliased,
     .parts = bit(Part::Deal) | bit(Part::Apply), .run = run_partitioned,
     .scratch = partitioned_bound, .starts = true},
    {.name = "ticketed", .needs = kScatters | kWholeRows | kDenseRows | kTickets,
     .forbids = kAliased | kHalfSum | kBlocks, .parts = bit(Part::Issue) | bit(Part::Redeem),
     .run = run_partitioned, .scratch = partitioned_bound, .starts = true},
    {.name = "listed", .needs = kScatters | kRows, .forbids = kAliased | kHalfSum | kBlocks,
     .parts = bit(Part::Keys) | bit(Part::Listed), .run = run_lists, .scratch = lists_bound},
    {.name = "last", .needs = kScatters | kOverwrites | kRows | kWholeRows, .forbids = kAliased,
     .parts = bit(Part::Keys) | bit(Part::Listed), .run = run_last, .scratch = lists_bound},
    {.name = "grouped", .needs = kHalfSum, .parts = bit(Part::Keys) | bit(Part::Grouped),
     .run = run_lists, .scratch = lists_bound},
    {.name = "widened", .needs = kHalfSum | kOnGrid, .forbids = kAliased,
     .parts = bit(Part::Widen) | bit(Part::Private) | bit(Part::Narrow), .run = run_widened,
     .scratch = widened_bound},
    {.name = "carried", .needs = kHalfSum | kWholeRows | kNarrowRows | kDenseRows,
     .forbids = kAliased, .parts = bit(Part::Keys) | bit(Part::Carried), .run = run_carried},
    {.name = "private", .needs = kReorderable | kOnGrid,
     .parts = bit(Part::Private) | bit(Part::Merge), .run = run_private, .scratch = private_bound},
    {.name = "dominant", .needs = kReorderable | kOnGrid | kFewColumns | kDenseRows,
     .forbids = kComplex | kBlocks, .parts = bit(Part::Dominant) | bit(Part::Merge),
     .run = run_private, .scratch = dominant_bound},
    {.name = "hot", .needs = kReorderable | kDenseRows, .parts = bit(Part::Hot) | bit(Part::Merge),
     .run = run_logged, .scratch = logged_bound},
    {.name = "runs", .needs = kReorderable | kFewColumns | kDenseRows, .forbids = kComplex,
     .parts = bit(Part::Runs) | bit(Part::Merge), .run = run_logged, .scratch = logged_bound},
    {.name = "segmented", .needs = kSegments | kReorderable | kDenseRows,
     .forbids = kComplex | kBlocks, .parts = bit(Part::Segments) | bit(Part::Merge),
     .run = run_segmented, .scratch = segmented_bound},
    {.name = "scan", .needs = kScans, .parts = 0, .run = run_scan},
    {.name = "sort", .needs = kSorts, .parts = bit(Part::Keys), .run = run_sort,
     .scratch = sort_bound},
};
// clang-format on

/// Where one of these is right, no other is considered.
inline constexpr int64_t kSoleStrategies =
    bit(Strategy::Segmented) | bit(Strategy::Scan) | bit(Strategy::Sort);

/// The bits of the strategies that are right for a statement with these properties.
constexpr int64_t right_strategies(int properties) {
  int64_t right = 0;
  for (int at = 0; at < kStrategyCount; ++at) {
    const StrategyRow& row = kStrategies[at];
    if ((properties & (row.needs | row.forbids)) == row.needs) right |= int64_t{1} << at;
  }
  return (right & kSoleStrategies) != 0 ? right & kSoleStrategies : right;
}

/// Whether `Part::Held` can serve the logs of `Hot`. Those have float32 totals for halves too.
constexpr bool holds_totals(int properties) {
  return (right_strategies(properties & ~kHalves) & bit(Strategy::Held)) != 0;
}

constexpr const StrategyRow& row_of(Strategy strategy) {
  return kStrategies[static_cast<int>(strategy)];
}

/// A strategy, and how it cuts the job.
struct Choice {
  Strategy strategy;
  /// For a strategy that reorders a sum, its pieces; for the others, the threads that it can use.
  int64_t pieces;
  const char* reason;
};

}  // namespace indexjit::cpu
