#include "templates/driver/driver.h"

#include "templates/driver/choose.h"
#include "templates/driver/support.h"

namespace indexjit::driver {
namespace {

enum class Which : uint8_t { Uncovered, Covered, All };

Status run_checks(const Job& job, const Context& context, Which which) {
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    const bool wanted = which == Which::All || (check->covered != 0) == (which == Which::Covered);
    if (wanted && run_direct(*check, context) != Status::Ok) return Status::Failed;
  }
  return Status::Ok;
}

bool is_empty(const Job& job) { return job.facts.positions == 0 || job.facts.width == 0; }

/// Kept out of line, so that small calls don't pay for its stack frame.
[[gnu::noinline]] bool measure(const Job& job, const Context& context, Statistics& statistics) {
  Sample sample;
  if (!take_sample(job, context, sample)) return false;
  statistics = summarise(sample);
  return true;
}

Piece mask_piece(const Job& job, const Counts& counts, int64_t index) {
  return cut(job.facts.positions, counts.pieces, index, kCacheLine);
}

}  // namespace

Status verify(const Job& job, const Context& context) {
  return run_checks(job, context, Which::All);
}

Status run(const Job& job, const Context& context) {
  if (is_empty(job)) return verify(job, context);
  if (run_checks(job, context, Which::Uncovered) != Status::Ok) return Status::Failed;

  Statistics statistics;
  if (wants_statistics(job.facts) && !measure(job, context, statistics)) return Status::Failed;
  Choice choice = choose(job.facts, statistics);
  if (choice.strategy == Strategy::Hot || choice.strategy == Strategy::Runs) {
    const Part part = choice.strategy == Strategy::Hot ? Part::Hot : Part::Runs;
    bool overflowed = false;
    const Status status = run_logged(job, context, part, choice.pieces, overflowed);
    if (!overflowed) return status;
    choice = choose_general(job.facts);
  }
  if (choice.strategy == Strategy::Private) {
    // Where order doesn't matter, copies beyond one for each thread are only more to fill.
    return run_private(job, context,
                       job.facts.exact != 0 ? min(choice.pieces, context.threads) : choice.pieces);
  }

  if (context.fresh == 0 && run_checks(job, context, Which::Covered) != Status::Ok) {
    return Status::Failed;
  }
  if (choice.strategy == Strategy::Grouped) return run_grouped(job, context);
  return choice.strategy == Strategy::Owned ? run_owned(job, context) : run_direct(job, context);
}

Status count(const Job& job, const Job& counter, const Context& context, Counts& counts) {
  counts.pieces = 1;
  counts.before[0] = counts.before[1] = 0;
  if (verify(job, context) != Status::Ok) return Status::Failed;
  if (is_empty(counter)) return Status::Ok;
  const Kernel count_true = kernel(counter, context, Part::Direct);
  counts.pieces = min(useful_pieces(job.facts.cost, context.threads), Counts::kMaxPieces);
  const int64_t outcome = for_each(context, counts.pieces, [&](int64_t index) {
    Piece piece = mask_piece(counter, counts, index);
    return counts.before[index + 1] = count_true(&counter, context.arrays, &piece);
  });
  if (outcome < 0) return Status::Failed;
  for (int64_t index = 0; index < counts.pieces; ++index) {
    counts.before[index + 1] += counts.before[index];
  }
  return Status::Ok;
}

Status compact(const Job& job, const Context& context, const Counts& counts) {
  if (is_empty(job) || counts.total() == 0) return Status::Ok;
  const Kernel keep = kernel(job, context, Part::Direct);
  return status_of(for_each(context, counts.pieces, [&](int64_t index) -> int64_t {
    Piece piece = mask_piece(job, counts, index);
    piece.low = counts.before[index];
    piece.high = counts.before[index + 1];
    return piece.low == piece.high ? 0 : keep(&job, context.arrays, &piece);
  }));
}

}  // namespace indexjit::driver
