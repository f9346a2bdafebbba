// The strategy that turns a list of int64s into its running totals.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

/// Picoseconds for an entry.
constexpr int64_t kScanCost = 400;
constexpr int64_t kMaxPieces = 64;

}  // namespace

Status run_scan(const Attempt& attempt) {
  const Context& context = attempt.context;
  const int64_t count = attempt.job.facts.positions;
  // Unsigned, so that the sums wrap.
  auto* entries = reinterpret_cast<uint64_t*>(context.arrays[attempt.job.facts.destination]);
  const int64_t pieces = min(useful_pieces(times(count, kScanCost), context), kMaxPieces);
  uint64_t before[kMaxPieces] = {};
  for_each(context, pieces == 1 ? 1 : pieces - 1, [&](int64_t index) {
    if (pieces == 1) return 0;
    const Piece piece = cut(count, pieces, index, kCacheLine);
    uint64_t sum = 0;
    for (int64_t at = piece.begin; at < piece.end; ++at) sum += entries[at];
    before[index + 1] = sum;
    return 0;
  });
  for (int64_t index = 1; index < pieces; ++index) before[index] += before[index - 1];
  return status_of(for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(count, pieces, index, kCacheLine);
    uint64_t sum = before[index];
    for (int64_t at = piece.begin; at < piece.end; ++at) {
      const uint64_t own = entries[at];
      entries[at] = sum;
      sum += own;
    }
    return 0;
  }));
}

}  // namespace indexjit::cpu
