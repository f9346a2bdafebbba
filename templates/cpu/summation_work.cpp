#include "templates/cpu/summation_work.h"

namespace indexjit::cpu {
namespace {

/// An add that waits for the one before, through memory.
constexpr int64_t kWaitingWork = 400;
/// Hashing a key, or comparing it with the dominant one, adds this fraction to the work, and at
/// most so much.
constexpr int64_t kSortingOutFraction = 4, kMostSortingOutWork = 32;
/// Bringing together the entries that several logs of halves have for one key.
constexpr int64_t kRegroupingWork = 1 << 18;
/// In the order of the view, an index is checked before anything is written.
constexpr int64_t kCheckWork = 8;
/// Filling and merging a byte of a copy, most of which stays as it was filled. Several copies pass
/// from core to core.
constexpr int64_t kSoleByteWork = 3, kSharedByteWork = 4;
/// Entering a key in a log, and merging it. Halves are also sorted, unless their keys are few.
constexpr int64_t kEntryWork = 2048, kHalfEntryWork = 4096;
/// Without a copy, each row of halves is dealt to a bucket or sorted.
constexpr int64_t kHalfSortingWork = 512;
/// A sum of halves in the order of the view may count on a copy only for rows of up to this size.
constexpr int64_t kMaxWidenedBytes = 16;

int64_t work_alone(const Facts& facts, const Statistics& statistics, const Choice& choice) {
  const bool halves = allows(facts, Strategy::Grouped);
  const int64_t add = facts.width * facts.accumulator_size + kPositionWork;
  const int64_t sorted_out = add + min(add / kSortingOutFraction, kMostSortingOutWork);
  const auto waiting = [&](int64_t count) { return kWaitingWork * count / statistics.sampled; };
  const int64_t plain = max(add, waiting(statistics.heaviest));
  const int64_t copying =
      times(copy_bytes(facts), choice.pieces > 1 ? kSharedByteWork : kSoleByteWork) /
      facts.positions;
  if (choice.strategy == Strategy::Private) return plain + choice.pieces * copying;
  if (choice.strategy == Strategy::Dominant)
    return max(sorted_out, waiting(statistics.runner_up)) + choice.pieces * copying;
  if (choice.strategy == Strategy::Hot) {
    const bool overlaps = has_narrow_totals(facts) ||
                          (facts.holds_totals != 0 && has_runs_of(statistics, kMinHeldHotRun));
    return max(sorted_out, waiting(statistics.heaviest) / (overlaps ? kHotCopies : 1)) +
           choice.pieces * statistics.distinct * kEntryWork / facts.positions +
           new_keys_among(halves ? kHalfEntryWork : kEntryWork, statistics);
  }
  if (!halves) return plain + kCheckWork;
  return plain + kCheckWork +
         (row_bytes(facts) <= kMaxWidenedBytes ? min(copying, kHalfSortingWork) : kHalfSortingWork);
}

}  // namespace

int64_t work_per_position(const Facts& facts, const Statistics& statistics, const Choice& choice) {
  const int64_t alone = work_alone(facts, statistics, choice);
  const bool regroups =
      choice.strategy == Strategy::Hot && choice.pieces > 1 && allows(facts, Strategy::Grouped);
  return (alone + alone / choice.pieces) / 2 + (regroups ? kRegroupingWork / facts.positions : 0);
}

}  // namespace indexjit::cpu
