// The contract between generated kernels and the driver that runs them. Every field is 8 bytes
// wide, so that generated code can address and build these structures as arrays of words.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the driver is freestanding.

namespace indexjit::driver {

/// The loop shapes that a statement can be compiled to. A position is one point of the
/// statement's axes without its row, counted in C order; a key is the byte offset at which a
/// position's row starts in the destination.
enum class Part : uint8_t {
  Direct,   ///< Runs the positions in order. Returns how many it counted or compacted.
  Keys,     ///< Writes each position's key to `keys`.
  Owned,    ///< As `Direct`, for the positions whose key is in [low, high).
  Private,  ///< Accumulates into `scratch`, a copy of the destination that starts at offset `low`.
  Hot,      ///< Accumulates into the rows that `table` and `miss` give for each key.
  Runs,     ///< Logs one key and total per run of equal keys; returns how many, at most `high`.
  Merge,    ///< Combines columns [low, high) of logged rows [begin, end) into `destination`.
  Grouped,  ///< Reduces each run of equal `keys` over its `positions`, and rounds once.
};
inline constexpr int kParts = 8;
inline constexpr const char* kPartNames[kParts] = {"direct", "keys", "owned", "private",
                                                   "hot",    "runs", "merge", "grouped"};

/// What a kernel returns instead of a count.
inline constexpr int64_t kFailed = -1;    ///< An index is out of bounds, or a divisor zero.
inline constexpr int64_t kOverflow = -2;  ///< A log is full.

/// The key of a position that is skipped.
inline constexpr int64_t kNoKey = INT64_MIN;

inline constexpr int kHotTableBits = 10;
inline constexpr uint64_t kHotMultiplier = 0x9E3779B97F4A7C15;  ///< 2^64 over the golden ratio.

/// The copies of each accumulator when `Part::Hot` has no rows: one for each lane of a vector.
inline constexpr int kHotLanes = 16;

struct HotEntry {
  int64_t key;
  char* rows;
};

/// How much a job moves, which decides how long rows are best copied.
enum class Traffic : int64_t {
  Cached,    ///< Too little to wait for memory.
  Fetched,   ///< Later rows are prefetched along the way.
  Streamed,  ///< Also, the rows written would only push the rows read out of the cache.
};

/// One kernel call's share of a job.
struct Piece {
  int64_t begin = 0, end = 0;
  int64_t low = 0, high = 0;  ///< For a compaction, the rows of the result that it may fill.
  int64_t first_column = 0, last_column = INT64_MAX;  ///< Only a tiled program heeds these.
  Traffic traffic = Traffic::Cached;
  int64_t* keys = nullptr;
  char* scratch = nullptr;  ///< For each key, `copies` rows of `width` accumulators.
  int64_t copies = 1;
  int64_t width = 1;
  const int64_t* positions = nullptr;
  char* destination = nullptr;
  HotEntry* table = nullptr;
  /// How many of the first `keys` take nearly all updates. Keys differ in their low 32 bits.
  int64_t few = 0;
  char* (*miss)(Piece* piece, int64_t key) = nullptr;  ///< Null result: the log is full.
};

enum class Strategy : uint8_t { Direct, Owned, Private, Hot, Runs, Grouped };
inline constexpr const char* kStrategyNames[] = {"direct", "owned", "private",
                                                 "hot",    "runs",  "grouped"};
constexpr int64_t bit(Strategy strategy) { return int64_t{1} << static_cast<int>(strategy); }

/// As `indexjit::Duplicates`.
enum class Hint : uint8_t { Auto, Rare, Frequent, Sorted };

/// The sizes that the driver decides by. None depends on the machine or on an address.
template <class N>
struct BasicFacts {
  N positions;
  N width;       ///< Elements in a row; 1 without rows.
  N tile;        ///< Columns to take through all positions at a time; 0 means all of them.
  N slice;       ///< Positions in different runs of this many never meet in the destination.
  N run;         ///< Each run of this many positions has one key, whatever the indices are.
  N cost;        ///< Estimated picoseconds on one thread; 0 forbids threads.
  N strategies;  ///< The bits of those that are right for this statement.
  N hint;
  N exact;        ///< 1 if the order of the updates can't change the result.
  N destination;  ///< Its place in `Context::arrays`.
  N item_size, accumulator_size;
  N low, span;  ///< The bytes of the destination that the statement can reach.
  N identity_low, identity_high;

  template <class F>
  auto map(F f) const -> BasicFacts<decltype(f(positions))> {
    return {f(positions), f(width),       f(tile),         f(slice),
            f(run),       f(cost),        f(strategies),   f(hint),
            f(exact),     f(destination), f(item_size),    f(accumulator_size),
            f(low),       f(span),        f(identity_low), f(identity_high)};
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
  int64_t covered;         ///< Of a check: the main job makes it too.
};

using Task = void (*)(void* closure, int64_t index);

/// One call's arrays, and the only ways in which the driver reaches threads and memory.
struct Context {
  char* const* arrays;
  int64_t fresh;  ///< The destination may be left half written after an error.
  int64_t threads;
  void* user;
  void (*parallel_for)(void* user, int64_t count, Task task, void* closure);
  void* (*allocate)(void* user, int64_t bytes);  ///< Aligned to 64 bytes, or null.
  void (*release)(void* user, void* memory, int64_t bytes);
  Kernel (*resolve)(void* user, const Job* job, Part part);
};

}  // namespace indexjit::driver
