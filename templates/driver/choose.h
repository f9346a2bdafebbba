// The heuristics that pick a strategy. Whether a sum is reordered, and how, follows from sizes
// and index values alone, so that results keep their bits at any thread count.
#pragma once

#include "templates/driver/job.h"

namespace indexjit::driver {

/// Halves are summed in a float32 copy of the destination, unless it is this much larger.
inline constexpr int64_t kElementsPerSortedUpdate = 8;

/// Keys taken in short windows spread over the positions.
struct Sample {
  static constexpr int kWindow = 16;
  static constexpr int kMaxKeys = 256;
  int64_t keys[kMaxKeys];
  int size = 0;
};

struct Statistics {
  int sampled = 0;
  int distinct = 0;
  int runs = 0;  ///< Runs of equal neighbours; each window starts one.
};

struct Choice {
  Strategy strategy;
  int64_t pieces;  ///< For the strategies that reorder a sum.
  const char* reason;
};

/// False if an index in the sample fails.
bool take_sample(const Job& job, const Context& context, Sample& sample);
Statistics summarise(const Sample& sample);

bool wants_statistics(const Facts& facts);
Choice choose(const Facts& facts, const Statistics& statistics);
/// The choice for indices with no pattern, which also takes over when a pattern doesn't hold.
Choice choose_general(const Facts& facts);

/// `distinct` if few rows are written twice.
Traffic traffic_of(const Facts& facts, bool distinct);
/// How many pieces to cut work into when the cut can't change the result.
int64_t useful_pieces(int64_t cost, int64_t threads);
/// How many threads should each scan all keys for their own.
int64_t useful_owners(const Facts& facts, int64_t threads);

}  // namespace indexjit::driver
