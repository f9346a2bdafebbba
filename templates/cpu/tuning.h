// Everything that trades speed alone. No value here can change a bit of a result: what does is in
// summation.cpp, which never sees this structure.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the driver is freestanding.

namespace indexjit::cpu {

/// How to prefetch beside a large table of scattered elements. On AMD's cores the indices and
/// values are best fetched for one use, which leaves the caches to the table. Intel's drop such
/// lines before they are used, and have more misses under way if the table's elements are only
/// brought to L2. On Zen 4 that goes for every line: it has Zen 3's few slots for misses of L1, but
/// is the first of AMD's cores whose prefetches can leave those free.
inline constexpr int64_t kPlainPrefetches = 1, kAmdPrefetches = 2, kL2Prefetches = 3;

/// Rows that come from memory, and not from the shared cache, are prefetched so many times as far
/// ahead.
inline constexpr int64_t kFarDepth = 2;

/// The runtime reads the cache sizes from the machine; an export keeps these typical ones.
struct Tuning {
  int64_t core_cache = int64_t{1} << 20;     ///< Bytes of the largest cache that a core has alone.
  int64_t shared_cache = int64_t{32} << 20;  ///< Bytes of the last level.

  // How far ahead kernels prefetch: far enough to keep memory busy, and near enough to stay in L1.
  int64_t elements_ahead = 128;
  int64_t narrow_rows_ahead = 48;
  int64_t row_bytes_ahead = 6144;
  int64_t stream_bytes_ahead = 6144;
  int64_t prefetch_style = kPlainPrefetches;

  /// A larger copy is stored past the caches, as is any that would fill most of the shared one.
  int64_t streamed_bytes = int64_t{7} << 20;
  /// Any other read streams its result once it moves so much in all. Below that, a race may try it.
  int64_t buffered_bytes = INT64_MAX;
  /// Of each store that empties its buffer. Only a CPU with AVX may have 32, which saves up to 8%
  /// on Zen 5.
  int64_t streamed_store_bytes = 16;

  /// Spare pieces let the threads that are running take over from one that is late.
  int64_t pieces_per_thread = 8;
  /// The most scratch memory for updates that wait to be applied. Larger jobs go in rounds.
  int64_t round_bytes = int64_t{192} << 20;
  /// Where a call is repeated, the CPU may learn the lengths of fewer segments than this, and then
  /// mispredicts none of their ends. Zen 5 learns about 22,000.
  int64_t learned_segments = 24'000;

  // Picoseconds.
  int64_t piece_cost = 2'500'000;   ///< A shorter piece gains less than handing it over costs.
  int64_t raced_cost = 5'000'000;   ///< The runtime times the ways to run a job from this cost on.
  int64_t phase_cost = 1'500'000;   ///< Starting the threads, and waiting for the last.
  int64_t write_cost = 450;         ///< An update of a row that is in the core's cache.
  int64_t shared_miss_cost = 400;   ///< More, if the row is only in the shared cache.
  int64_t memory_miss_cost = 5000;  ///< More, if it is in neither.
  int64_t check_cost = 300;         ///< Checking a position before anything is written.
  int64_t scan_cost = 800;          ///< An owner's look at a key.
  int64_t pass_cost = 30'000;       ///< Its start on a pass along the positions.
  int64_t mark_cost = 1200;         ///< Finding whether a key has come up before.
  int64_t deal_cost = 2000;         ///< Putting an update in a bucket.
  int64_t list_cost = 3500;  ///< Putting a position in a list, and finding its indices again.
  int64_t skip_cost = 1500;  ///< Starting on a row of values that doesn't follow the last one.
  /// A band of a row: the hardware prefetches past its end, and takes lines from the next thread.
  int64_t band_cost = 100'000;
  int64_t mispredicted_cost = 5500;  ///< Of a branch.
};

}  // namespace indexjit::cpu
