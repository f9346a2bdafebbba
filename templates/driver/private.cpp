// The strategies that sum in copies of the destination. `Private` has one for each piece of the
// positions, and merges them, always in the same order. `Widened` has a single float32 copy of a
// destination of halves.
#include "templates/driver/run.h"
#include "templates/driver/schedule.h"

namespace indexjit::driver {
namespace {

/// Picoseconds to fill or to merge a byte.
constexpr int64_t kByteCost = 30;
/// With this many threads for each copy, sharing the copies by buckets repays dealing to them.
constexpr int64_t kThreadsPerSharedCopy = 6;

/// An odd number of cache lines, so that the same element of each copy has a cache set of its own.
int64_t copy_width(const Facts& facts) {
  const int64_t line = kCacheLine / facts.accumulator_size;
  return (divide_up(facts.span / facts.item_size, line) | 1) * line;
}

void fill_in_parallel(char* memory, int64_t bytes, const Job& job, const Context& context) {
  const int64_t pieces = useful_pieces(bytes * kByteCost, context);
  for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(bytes, pieces, index, kCacheLine);
    fill_identity(memory + piece.begin, piece.end - piece.begin, job.facts);
    return 0;
  });
}

/// Slices never meet, so threads can share a single copy by them.
Status sum_in_one_copy(Kernel accumulate, const Job& job, const Context& context, char* totals) {
  const Facts& facts = job.facts;
  const int64_t shares = min(useful_pieces(facts.cost, context), facts.positions / facts.slice);
  return status_of(for_each(context, shares, [&](int64_t index) {
    SumPiece sum{.piece = cut(facts.positions, shares, index, facts.slice), .totals = totals};
    sum.piece.low = facts.low;
    return accumulate(&job, context.arrays, &sum.piece);
  }));
}

Status sum_in_copies(Kernel accumulate, const Job& job, const Context& context, int64_t copies,
                     char* totals) {
  const Facts& facts = job.facts;
  const int64_t bytes = private_bytes(facts, 1);
  const auto positions = [&](int64_t copy) {
    return cut(facts.positions, copies, copy, facts.width == 1 ? kCacheLine : 1);
  };
  const int64_t threads = useful_threads(facts.cost / copies, context);
  if (threads >= copies * kThreadsPerSharedCopy && allows(facts, Strategy::Partitioned) &&
      facts.accumulator_size == facts.item_size && facts.swapped == 0) {
    // Each copy still takes its own updates in their order, so the bits stay the same.
    fill_in_parallel(totals, copies * bytes, job, context);
    Context into_copy = context;
    into_copy.fresh = 1;
    Status status = Status::Ok;
    for (int64_t copy = 0; copy < copies && status == Status::Ok; ++copy) {
      const Piece own = positions(copy);
      status = run_partitioned(job, into_copy, threads,
                               {own.begin, own.end, totals + copy * bytes - facts.low});
    }
    if (status == Status::Ok || status == Status::Failed) return status;
  }
  return status_of(for_each(context, copies, [&](int64_t copy) {
    SumPiece sum{.piece = positions(copy), .totals = totals + copy * bytes};
    sum.piece.low = facts.low;
    fill_identity(sum.totals, bytes, facts);
    return accumulate(&job, context.arrays, &sum.piece);
  }));
}

}  // namespace

int64_t private_bytes(const Facts& facts, int64_t copies) {
  return copies * copy_width(facts) * facts.accumulator_size;
}

Status run_private(const Job& job, const Context& context, int64_t copies) {
  const Facts& facts = job.facts;
  // Where order doesn't matter, copies beyond one for each thread are only more to fill.
  if (facts.exact != 0) copies = min(copies, context.threads);
  const Kernel accumulate = kernel(job, context, Part::Private);
  const Kernel merge = kernel(job, context, Part::Merge);
  const int64_t bytes = private_bytes(facts, copies);
  const Scratch scratch(context, bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;
  if (copies == 1) fill_in_parallel(scratch.data(), bytes, job, context);
  const Status status = copies == 1
                            ? sum_in_one_copy(accumulate, job, context, scratch.data())
                            : sum_in_copies(accumulate, job, context, copies, scratch.data());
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

Status run_widened(const Job& job, const Context& context) {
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
  const Status status = sum_in_one_copy(accumulate, job, context, scratch.data());
  if (status == Status::Ok) convert(narrow);
  return status;
}

}  // namespace indexjit::driver
