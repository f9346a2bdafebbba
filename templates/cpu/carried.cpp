// The strategy for sums of halves by sorted keys. A first pass confirms their order, and finds
// where pieces can begin without cutting a run. It takes no scratch memory.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kMaxPieces = 256;
constexpr int64_t kListedKeys = 512;
/// What a piece returns in place of 0.
constexpr int64_t kUnsorted = kOverflow;

/// The keys of some positions, without those that are skipped.
struct Stretch {
  int64_t first, last;  ///< `kNoKey` if it has none.
  int64_t second_run;   ///< The first position with another key than `first`, or -1.
};

int64_t survey(const Job& job, const Context& context, Kernel list_keys, const Piece& whole,
               Stretch& stretch) {
  int64_t keys[kListedKeys];
  int64_t first = kNoKey, last = kNoKey, second_run = -1;
  for (int64_t begin = whole.begin; begin < whole.end; begin += kListedKeys) {
    const int64_t count = min(whole.end - begin, kListedKeys);
    Piece piece{.begin = begin, .end = begin + count, .keys = keys};
    if (list_keys(&job, context.arrays, &piece) < 0) return kFailed;
    for (int64_t at = 0; at < count && second_run < 0; ++at) {
      if (first == kNoKey) first = keys[at];
      if (keys[at] > first) second_run = begin + at;
    }
    for (int64_t at = 0; at < count; ++at) {
      if (keys[at] < last) [[unlikely]] {
        if (keys[at] != kNoKey) return kUnsorted;
      } else {
        last = keys[at];
      }
    }
  }
  stretch = {first, last, second_run};
  return 0;
}

}  // namespace

/// Declines if the keys are not sorted after all.
Status run_carried(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const int64_t positions = job.facts.positions;
  const Kernel list_keys = kernel(job, context, Part::Keys);
  const Kernel carry = kernel(job, context, Part::Carried);
  const int64_t pieces =
      choice.pieces == 1 ? 1 : min(choice.pieces * context.tuning->pieces_per_thread, kMaxPieces);
  Stretch stretches[kMaxPieces];
  const int64_t outcome = for_each(context, pieces, [&](int64_t index) {
    return survey(job, context, list_keys, cut(positions, pieces, index, 1), stretches[index]);
  });
  if (outcome < 0) return outcome == kUnsorted ? Status::Declined : Status::Failed;

  int64_t begins[kMaxPieces + 1];
  int64_t count = 0;
  for (int64_t index = 0, last = kNoKey; index < pieces; ++index) {
    const Stretch& own = stretches[index];
    if (own.first == kNoKey) continue;
    if (own.first < last) return Status::Declined;
    const int64_t begin =
        own.first > last ? cut(positions, pieces, index, 1).begin : own.second_run;
    if (begin >= 0) begins[count++] = begin;
    last = own.last;
  }
  begins[count] = positions;
  // The keys don't cover the lookups that lead to the values.
  if (check_before_writing(job, context) != Status::Ok) return Status::Failed;
  return status_of(for_each(context, count, [&](int64_t index) {
    Piece piece{.begin = begins[index], .end = begins[index + 1], .traffic = traffic};
    return carry(&job, context.arrays, &piece);
  }));
}

}  // namespace indexjit::cpu
