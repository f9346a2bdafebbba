// The CPU's strategies, and the kernels that each is made of.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the driver is freestanding.

namespace indexjit::driver {

/// The loop shapes that a statement can be compiled to. A position is one point of the
/// statement's axes without its row, counted in C order; a key is the byte offset at which a
/// position's row starts in the destination.
enum class Part : uint8_t {
  Direct,   ///< Runs the positions in order. Returns how many it counted or compacted.
  Keys,     ///< Writes each position's key to `keys`.
  Bounds,   ///< Checks the positions, and writes their lowest and highest key to `keys`.
  Owned,    ///< As `Direct`, for the positions whose key is in [low, high).
  Listed,   ///< As `Direct`, for the positions in a list.
  Deal,     ///< Appends each position's key and values to the bucket of that key.
  Apply,    ///< Writes what `Deal` has left in a bucket.
  Grouped,  ///< Reduces each run of equal `keys` over its `positions`, and rounds once.
  Private,  ///< Accumulates into a copy of the destination that starts at offset `low`.
  Hot,      ///< Accumulates into the rows that a hash table gives for each key.
  Runs,     ///< Logs one key and total for each run of equal keys, and returns how many.
  Merge,    ///< Combines some columns of the logged rows [begin, end) into the destination.
  Widen,    ///< Copies the halves [begin, end) of the destination to float32 totals.
  Narrow,   ///< Rounds those of the totals that have changed back into the destination.
};
inline constexpr int kParts = 14;
inline constexpr const char* kPartNames[kParts] = {
    "direct",  "keys",    "bounds", "owned", "listed", "deal",  "apply",
    "grouped", "private", "hot",    "runs",  "merge",  "widen", "narrow"};

/// All but the last three apply each element's updates in the order of the view, so that any of
/// them can stand in for another without changing a bit.
enum class Strategy : uint8_t {
  Direct,
  Columns,
  Owned,
  Clustered,
  Partitioned,
  Listed,
  Last,
  Grouped,
  Widened,
  Private,
  Hot,
  Runs,
};
inline constexpr int kStrategyCount = 12;

constexpr bool reorders(Strategy strategy) {
  return strategy == Strategy::Private || strategy == Strategy::Hot || strategy == Strategy::Runs;
}

constexpr int64_t bit(Part part) { return int64_t{1} << static_cast<int>(part); }
constexpr int64_t bit(Strategy strategy) { return int64_t{1} << static_cast<int>(strategy); }

struct StrategyRow {
  const char* name;
  int64_t parts;  ///< The bits of its kernels.
};

/// In the order of `Strategy`.
inline constexpr StrategyRow kStrategies[kStrategyCount] = {
    {.name = "direct", .parts = bit(Part::Direct)},
    {.name = "columns", .parts = bit(Part::Direct)},
    {.name = "owned", .parts = bit(Part::Owned)},
    {.name = "clustered", .parts = bit(Part::Bounds) | bit(Part::Direct) | bit(Part::Owned)},
    {.name = "partitioned", .parts = bit(Part::Deal) | bit(Part::Apply)},
    {.name = "listed", .parts = bit(Part::Keys) | bit(Part::Listed)},
    {.name = "last", .parts = bit(Part::Keys) | bit(Part::Listed)},
    {.name = "grouped", .parts = bit(Part::Keys) | bit(Part::Grouped)},
    {.name = "widened", .parts = bit(Part::Widen) | bit(Part::Private) | bit(Part::Narrow)},
    {.name = "private", .parts = bit(Part::Private) | bit(Part::Merge)},
    {.name = "hot", .parts = bit(Part::Hot) | bit(Part::Merge)},
    {.name = "runs", .parts = bit(Part::Runs) | bit(Part::Merge)},
};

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

}  // namespace indexjit::driver
