#include "templates/cpu/driver.h"

#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/start.h"
#include "templates/cpu/streaming.h"
#include "templates/cpu/summation.h"

namespace indexjit::cpu {
namespace {

/// A mask is sparse if it keeps fewer than one position in so many.
constexpr int64_t kSparseMask = 8;

enum class Which : uint8_t { Uncovered, Covered, All };

bool has_only_members(const Facts& facts, const Context& context) {
  return segment_start(facts, context, 0) <= 0 &&
         segment_start(facts, context, facts.segments) >= facts.slice;
}

bool is_covered(const Job& check, const Job& job, const Context& context) {
  return check.covered == Cover::All ||
         (check.covered == Cover::Members && has_only_members(job.facts, context));
}

[[gnu::hot]] Status run_checks(const Job& job, const Context& context, Which which) {
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    const bool wanted =
        which == Which::All || is_covered(*check, job, context) == (which == Which::Covered);
    if (wanted && run_direct(*check, context, Traffic::Fetched) != Status::Ok)
      return Status::Failed;
  }
  return Status::Ok;
}

bool is_empty(const Job& job) { return job.facts.positions == 0 || job.facts.width == 0; }

Choice forced_choice(const Facts& facts, const Statistics& statistics, const Context& context) {
  const auto strategy = static_cast<Strategy>(__builtin_ctzll(context.forced));
  return {strategy,
          reorders(strategy) ? summation_pieces(facts, statistics, strategy) : context.threads,
          "it was forced"};
}

Choice sole_choice(const Facts& facts) {
  if (allows(facts, Strategy::Scan)) return {Strategy::Scan, 1, "it makes running totals"};
  if (allows(facts, Strategy::Sort)) return {Strategy::Sort, 1, "it lists points by their keys"};
  return {Strategy::Segmented, 1, "each total's elements follow each other"};
}

[[gnu::noinline]] Status run_sole(const Job& job, const Context& context) {
  if (context.variation != nullptr) context.variation->rank = 0;
  start_whole(job, context);
  const Choice choice = sole_choice(job.facts);
  const Sample sample{};
  return row_of(choice.strategy)
      .run({job, context, choice, sample, {}, traffic_of(job.facts, {}, context)});
}

/// Whether a trial can run without a wait for a compile. It may make checks that others don't.
bool is_ready(const Job& job, const Context& context, Strategy strategy) {
  bool ready = has_kernels(job, context, strategy);
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    if (context.fresh == 0) ready &= has_kernels(*check, context, Strategy::Direct);
  }
  return ready;
}

/// Kept out of line, so that reads and small writes don't pay for its stack frame.
[[gnu::noinline]] Status choose_and_run(const Job& job, const Context& context) {
  const bool samples = wants_sample(job.facts, context);
  Sample sample;
  Statistics statistics;
  if (samples && !take_sample(job, context, sample)) return Status::Failed;
  if (samples) statistics = summarise(sample);
  const Variation asked = context.variation != nullptr ? *context.variation : Variation{};
  Choice choice = choose(job.facts, statistics, context);
  if (asked.tentative != 0 &&
      (context.variation->rank != asked.rank || !is_ready(job, context, choice.strategy))) {
    return Status::Declined;
  }
  const Traffic traffic = traffic_of(job.facts, statistics, context);
  Facts left = job.facts;  // Without the strategies that have declined.
  bool unset = bytes_to_start(job, context) != 0;
  for (;;) {
    if (unset && !row_of(choice.strategy).starts) {
      start_whole(job, context);
      unset = false;
    }
    // One that gives the bits of another can leave the job to it, if it lacks kernels or memory.
    const bool replaceable = is_as_in_order(job.facts, choice.strategy) &&
                             row_of(choice.strategy).parts != bit(Part::Direct) &&
                             choice.strategy != Strategy::Grouped;
    const Status status =
        replaceable && !has_kernels(job, context, choice.strategy)
            ? Status::Declined
            : row_of(choice.strategy)
                  .run({job, context, choice, sample, statistics, traffic, unset});
    if (status != Status::Declined && (status != Status::NoMemory || !replaceable)) return status;
    left.strategies &= ~bit(choice.strategy);
    statistics.clustered = statistics.clustered && choice.strategy != Strategy::Clustered;
    const Choice summation =
        reorders(choice.strategy) ? general_summation(left) : Choice{Strategy::Direct};
    choice = schedule(left, statistics, summation, context).choices[0];
  }
}

Piece mask_piece(const Job& job, const Counts& counts, int64_t index) {
  return cut(job.facts.positions, counts.pieces, index, kCacheLine);
}

}  // namespace

Status verify(const Job& job, const Context& context) {
  return run_checks(job, context, Which::All);
}

[[gnu::hot]] Status check_before_writing(const Job& job, const Context& context) {
  return context.fresh != 0 ? Status::Ok : run_checks(job, context, Which::Covered);
}

bool wants_sample(const Facts& facts, const Context& context) {
  return facts.slice > 1 && facts.strategies != bit(Strategy::Direct) &&
         !has_sole_strategy(facts) &&
         (context.forced != 0 || is_worth_scheduling(facts, *context.tuning) ||
          summation_wants_sample(facts));
}

Choice choose(const Facts& facts, const Statistics& statistics, const Context& context) {
  if (has_sole_strategy(facts)) return sole_choice(facts);
  if ((facts.strategies & context.forced) != 0) return forced_choice(facts, statistics, context);
  const Shortlist list = schedule(facts, statistics, choose_summation(facts, statistics), context);
  if (context.variation == nullptr) return list.choices[0];
  if (context.variation->rank >= list.size) context.variation->rank = 0;
  return list.choices[context.variation->rank];
}

[[gnu::hot, gnu::flatten]] Status run(const Job& job, const Context& context) {
  const Facts& facts = job.facts;
  if (is_empty(job)) {
    start_whole(job, context);
    return verify(job, context);
  }
  if (run_checks(job, context, Which::Uncovered) != Status::Ok) return Status::Failed;
  const bool may_choose =
      context.forced != 0 || (facts.slice > 1 && (is_large(facts) || context.variation != nullptr));
  if (may_choose || !allows(facts, Strategy::Direct))
    return has_sole_strategy(facts) ? run_sole(job, context) : choose_and_run(job, context);
  if (check_before_writing(job, context) != Status::Ok) return Status::Failed;
  if ((facts.unset_bytes | context.uncleared_bytes) != 0) start_whole(job, context);
  return run_direct(job, context, traffic_of(facts, {}, context));
}

Status count(const Job& job, const Job& counter, const Context& context, Counts& counts) {
  counts.pieces = 1;
  counts.before[0] = counts.before[1] = 0;
  if (verify(job, context) != Status::Ok) return Status::Failed;
  if (is_empty(counter)) return Status::Ok;
  const Kernel count_true = kernel(counter, context, Part::Direct);
  counts.pieces = min(useful_pieces(job.facts.cost, context), Counts::kMaxPieces);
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
  // Short blocks would hide from the kernel that a mask is sparse.
  const bool streams =
      can_stream(job.facts) && counts.total() >= job.facts.positions / kSparseMask &&
      is_worth_buffering(times(counts.total(), row_bytes(job.facts)), job.facts, *context.tuning);
  return status_of(for_each(context, counts.pieces, [&](int64_t index) -> int64_t {
    CompactPiece rows{.piece = mask_piece(job, counts, index),
                      .first_row = counts.before[index],
                      .end_row = counts.before[index + 1]};
    if (rows.first_row == rows.end_row) return 0;
    if (job.facts.read_bytes < context.tuning->core_cache) rows.piece.traffic = Traffic::Cached;
    return streams ? compact_streamed(keep, job, context, rows)
                   : keep(&job, context.arrays, &rows.piece);
  }));
}

}  // namespace indexjit::cpu
