// Decides whether a reduction is cut into pieces that are summed apart, and how. That decides how a
// floating sum rounds, so it follows from sizes and index values alone: nothing here may depend on
// the machine, the threads, or `Facts::cost`.
#pragma once

#include "templates/cpu/sample.h"
#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// The most logs, or private copies, that a sum is cut into.
inline constexpr int64_t kMaxSumPieces = 64;

/// Below this size, sampling and merging cost more than they can save, and every sum is in order.
inline bool is_large(const Facts& facts) { return times(facts.positions, facts.width) >= 4096; }

/// Whether `choose_summation` looks at the statistics.
bool summation_wants_sample(const Facts& facts);

/// Each of these gives `Strategy::Direct` for a sum in the order of the view, which leaves the
/// choice among such strategies to `schedule`.
Choice choose_summation(const Facts& facts, const Statistics& statistics);
/// For indices with no pattern. It also takes over when a pattern doesn't hold.
Choice general_summation(const Facts& facts);
/// Whether either may give `Private` with a single copy, for this job or for one with fewer
/// positions.
bool may_take_one_copy(const Facts& facts);
/// Whether each key of `Strategy::Hot` has several totals, which positions take in turn. A wide row
/// takes so long that the next add needn't wait anyway, and registers hold a row through its runs.
bool has_hot_copies(const Facts& facts, const Statistics& statistics);
/// Whether one key has so many of the updates that they wait for each other.
bool has_dominant_key(const Statistics& statistics);
/// Whether a copy is small enough for `Strategy::Dominant`.
bool may_set_dominant_apart(const Facts& facts);

/// How many pieces a strategy that reorders sums would take, whether or not it is the best.
int64_t summation_pieces(const Facts& facts, const Statistics& statistics, Strategy strategy);

}  // namespace indexjit::cpu
