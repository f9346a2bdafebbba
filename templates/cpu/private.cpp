// The strategies that sum in copies of the destination. `Private` has one for each piece of the
// positions, and merges them, always in the same order. `Dominant` is the same with further totals
// for one key, so that its updates needn't wait for each other. `Widened` has a single float32 copy
// of a destination of halves.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/summation.h"

namespace indexjit::cpu {
namespace {

/// Picoseconds to fill or to merge a byte.
constexpr int64_t kByteCost = 30;
/// With this many threads for each copy, sharing the copies by buckets repays dealing to them.
constexpr int64_t kThreadsPerSharedCopy = 4;
/// A piece that may have to fetch its copy from another core is worth so many of the usual.
constexpr int64_t kSparePieceCosts = 16;
/// A sieve looks at the totals anew when their positions have grown by this fraction, and so many.
constexpr int64_t kStretchFraction = 4, kMinStretch = 4096;

/// An odd number of cache lines, so that the same element of each copy has a cache set of its own.
int64_t copy_width(const Facts& facts) {
  const int64_t line = kCacheLine / facts.accumulator_size;
  return (divide_up(facts.span / facts.item_size, line) | 1) * line;
}

int64_t private_bytes(const Facts& facts, int64_t copies) {
  return min(times(times(copies, copy_width(facts)), facts.accumulator_size), INT64_MAX / 4);
}

/// One copy, and what its pieces have left in it.
class alignas(kCacheLine) Copy {
 public:
  bool borrow() { return !__atomic_exchange_n(&lent_, true, __ATOMIC_ACQUIRE); }
  void give_back() { __atomic_store_n(&lent_, false, __ATOMIC_RELEASE); }

  /// Each stretch finds the totals higher than the last did, and can skip more.
  int64_t take(Kernel accumulate, const Attempt& attempt, char* totals, const Piece& piece) {
    const Facts& facts = attempt.job.facts;
    const Statistics& statistics = attempt.statistics;
    if (taken_ == 0) fill_identity(totals, private_bytes(facts, 1), facts);
    for (int64_t first = piece.begin; first < piece.end;) {
      const int64_t cold = positions_before_sieve(facts) - taken_;
      const int64_t length =
          min(cold > 0 ? cold : max(taken_ / kStretchFraction, kMinStretch), piece.end - first);
      SumPiece sum{.piece = {.begin = first, .end = first + length, .traffic = attempt.traffic},
                   .totals = totals,
                   .first_offset = facts.low,
                   .sieves = cold <= 0 && length >= facts.span / facts.item_size ? 1 : 0,
                   .has_minus_zero = has_minus_zero_,
                   .dominant = statistics.dominance > 0 ? statistics.dominant : facts.key_low};
      const int64_t outcome = accumulate(&attempt.job, attempt.context.arrays, &sum.piece);
      if (outcome < 0) return outcome;
      has_minus_zero_ = outcome;
      first += length;
      taken_ += length;
    }
    return 0;
  }

 private:
  bool lent_ = false;
  int64_t taken_ = 0, has_minus_zero_ = 0;
};

void fill_in_parallel(char* memory, int64_t bytes, const Job& job, const Context& context) {
  const int64_t pieces = useful_pieces(bytes * kByteCost, context);
  for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(bytes, pieces, index, kCacheLine);
    fill_identity(memory + piece.begin, piece.end - piece.begin, job.facts);
    return 0;
  });
}

/// Slices never meet, nor do tiles, so threads can share a single copy by them.
Status sum_in_one_copy(Kernel accumulate, const Attempt& attempt, char* totals) {
  const Job& job = attempt.job;
  const Context& context = attempt.context;
  const Facts& facts = job.facts;
  if (facts.tile != 0)
    return run_tiled(
        accumulate, job, context,
        {.piece = {.traffic = attempt.traffic}, .totals = totals, .first_offset = facts.low});
  const int64_t shares = min(useful_pieces(facts.cost, context), facts.positions / facts.slice);
  return status_of(for_each(context, shares, [&](int64_t index) {
    SumPiece sum{.piece = cut(facts.positions, shares, index, facts.slice),
                 .totals = totals,
                 .first_offset = facts.low};
    sum.piece.traffic = attempt.traffic;
    return accumulate(&job, context.arrays, &sum.piece);
  }));
}

Status sum_in_copies(Kernel accumulate, const Attempt& attempt, int64_t copies, char* totals) {
  const Job& job = attempt.job;
  const Context& context = attempt.context;
  const Facts& facts = job.facts;
  const int64_t bytes = private_bytes(facts, 1);
  const int64_t unit = facts.width == 1 ? kCacheLine : 1;
  const int64_t threads = useful_threads(facts.cost, context);
  if (attempt.choice.strategy == Strategy::Private && threads >= copies * kThreadsPerSharedCopy &&
      allows(facts, Strategy::Partitioned) && facts.accumulator_size == facts.item_size &&
      facts.swapped == 0 && has_kernels(job, context, Strategy::Partitioned)) {
    // Each copy still takes its own updates in their order, so the bits stay the same.
    fill_in_parallel(totals, copies * bytes, job, context);
    Context into_copies = context;
    into_copies.fresh = 1;
    const Status status = partition(job, into_copies, {Strategy::Partitioned, threads},
                                    {.positions = facts.positions,
                                     .destination = totals - facts.low,
                                     .copies = copies,
                                     .copy_bytes = bytes,
                                     .unit = unit});
    if (status == Status::Ok || status == Status::Failed) return status;
  }
  // Where order doesn't matter, a piece may go on in any copy that is free, and with one for each
  // thread there always is one. So spare pieces even out the threads' pace without further copies.
  const bool lends = facts.exact != 0 && copies == context.threads;
  const int64_t each =
      lends ? max(useful_pieces(facts.cost / kSparePieceCosts, context) / copies, 1) : 1;
  Copy all[kMaxSumPieces];
  return status_of(for_each(context, copies * each, [&](int64_t index) {
    int64_t copy = index / each;
    while (!all[copy].borrow()) copy = (copy + 1) % copies;
    const int64_t outcome = all[copy].take(accumulate, attempt, totals + copy * bytes,
                                           cut(facts.positions, copies * each, index, unit));
    all[copy].give_back();
    return outcome;
  }));
}

}  // namespace

int64_t private_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& tuning) {
  const Choice general = general_summation(facts);
  if (general.strategy != Strategy::Private)
    return may_take_one_copy(facts) ? private_bytes(facts, 1) : 0;
  const bool deals = allows(facts, Strategy::Partitioned);
  return private_bytes(facts, general.pieces) +
         (deals ? partitioned_bound(facts, Strategy::Partitioned, tuning) : 0);
}

int64_t dominant_bound(const Facts& facts, Strategy strategy, const Tuning& /*tuning*/) {
  return may_set_dominant_apart(facts) ? private_bytes(facts, summation_pieces(facts, {}, strategy))
                                       : 0;
}

int64_t widened_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& /*tuning*/) {
  return is_worth_widening(facts) ? private_bytes(facts, 1) : 0;
}

Status run_private(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const int64_t copies = facts.exact != 0 ? min(choice.pieces, context.threads) : choice.pieces;
  const bool plain = choice.strategy == Strategy::Private;
  const Kernel accumulate = kernel(job, context, plain ? Part::Private : Part::Dominant);
  const Kernel merge = kernel(job, context, Part::Merge);
  const int64_t bytes = private_bytes(facts, copies);
  const Scratch scratch(context, bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;
  const bool shared = plain && copies == 1 && positions_before_sieve(facts) >= facts.positions;
  if (shared) fill_in_parallel(scratch.data(), bytes, job, context);
  const Status status = shared ? sum_in_one_copy(accumulate, attempt, scratch.data())
                               : sum_in_copies(accumulate, attempt, copies, scratch.data());
  if (status != Status::Ok) return status;

  const int64_t pieces = useful_pieces(bytes * kByteCost, context);
  int64_t key = facts.low;
  return status_of(for_each(context, pieces, [&](int64_t index) {
    const Piece columns = cut(facts.span / facts.item_size, pieces, index, kCacheLine);
    SumPiece sum{.piece = {.end = 1,
                           .first_column = columns.begin,
                           .last_column = columns.end,
                           .keys = &key},
                 .totals = scratch.data(),
                 .copies = copies,
                 .width = copy_width(facts),
                 .destination = context.arrays[facts.destination]};
    return merge(&job, context.arrays, &sum.piece);
  }));
}

Status run_widened(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const Kernel widen = kernel(job, context, Part::Widen);
  const Kernel accumulate = kernel(job, context, Part::Private);
  const Kernel narrow = kernel(job, context, Part::Narrow);
  const int64_t bytes = private_bytes(facts, 1);
  const Scratch scratch(context, bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;
  const int64_t pieces = useful_pieces(bytes * kByteCost, context);
  const auto convert = [&](Kernel kernel) {
    for_each(context, pieces, [&](int64_t index) {
      SumPiece sum{.piece = cut(facts.span / facts.item_size, pieces, index, kCacheLine),
                   .totals = scratch.data(),
                   .destination = context.arrays[facts.destination] + facts.low};
      return kernel(&job, context.arrays, &sum.piece);
    });
  };
  convert(widen);
  const Status status = sum_in_one_copy(accumulate, attempt, scratch.data());
  if (status == Status::Ok) convert(narrow);
  return status;
}

}  // namespace indexjit::cpu
