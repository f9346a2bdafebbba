#include "runtime/cpu/launch.h"

#include <chrono>

#include "compiler/ir/error.h"
#include "compiler/llvm/machine.h"
#include "indexjit/indexjit.h"
#include "runtime/call/diagnose.h"
#include "runtime/cpu/tuning.h"
#include "runtime/system/memory.h"
#include "runtime/system/settings.h"
#include "runtime/system/threads.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/streaming.h"
#include "templates/cpu/summation.h"
#include "templates/cpu/support.h"

namespace indexjit {
namespace {

using cpu::Part;
using cpu::Strategy;
using executor::Outcome;

/// Picoseconds. Shorter calls keep the GIL: getting it back can take far longer than they do.
constexpr std::int64_t kLongCall = 30'000'000;
/// Picoseconds. A sleeping worker would arrive as a shorter call ends.
constexpr std::int64_t kBriefCall = 60'000'000;

/// With an update for every so many bytes, each huge page of a gradient is bound to be touched.
constexpr std::int64_t kDenseGap = 128 << 10;

/// Nanoseconds that a job must have run for before kernels are compiled just for a trial.
constexpr double kCompileWait = 250e6;

constexpr Resources kNoResources;

CpuLaunch& launch_of(void* user) { return *static_cast<CpuLaunch*>(user); }

const Resources& resources_of(const Host& host) {
  return host.resources != nullptr ? *host.resources : kNoResources;
}

/// The driver may change the way's rank.
cpu::Context taking(Way& way, cpu::Context context) {
  context.variation = &way.variation;
  if (way.alone) context.threads = 1;
  return context;
}

/// The distance for rows that a race tries besides the usual one. A loop that keeps its totals in
/// registers has all of L1 for rows under way, and may gain from still more of them.
std::int64_t other_depth(const cpu::Facts& facts) {
  if (facts.fetch_depth == 1) return cpu::kFarDepth;
  return allows(facts, Strategy::Segmented) ? 2 * cpu::kFarDepth : 1;
}

Field field_of(const CpuJob& job, const cpu::Context& context) {
  const auto fetches = [&](Way way) {
    return cpu::traffic_of(job.facts, {}, taking(way, context)) != cpu::Traffic::Cached;
  };
  return {.threads = static_cast<int>(context.threads),
          .ranks = job.facts.slice > 1 ? cpu::Shortlist::kMaxSize : 1,
          .fetches_rows = job.program.fetches_by(Fetch::Type::Rows),
          .may_stream = fetches({}) && fetches({{.other_traffic = 1}})};
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): `counts_` is large, and `count` fills it.
CpuLaunch::CpuLaunch(Execution& execution, BoundStep& step) : execution_(execution), step_(step) {
  const int threads = resources_of(execution.host).threads;
  context_ = {
      .arrays = execution.arrays(),
      .fresh = step.record.fresh,
      .threads = threads > 0 ? std::min(threads, kMaxThreads) : get_num_threads(),
      .tuning = &step.preferences.tuning,
      .forced = forced_strategy.load(std::memory_order_relaxed),
      .variation = nullptr,
      .user = this,
      .parallel_for =
          [](void* user, std::int64_t count, cpu::Task task, void* closure) {
            const Resources& own = resources_of(launch_of(user).execution_.host);
            if (own.parallel_for != nullptr)
              return own.parallel_for(own.user, count, task, closure);
            const CpuLaunch& launch = launch_of(user);
            const auto team = static_cast<int>(launch.context_.threads);
            if (!launch.execution_.host.uses_openmp() ||
                !parallel_for_in_openmp(team, count, task, closure))
              parallel_for(team, launch.step_.work < kBriefCall, count, task, closure);
          },
      .allocate =
          [](void* user, std::int64_t bytes) {
            const Resources& own = resources_of(launch_of(user).execution_.host);
            launch_of(user).failed_bytes_ = bytes;
            return own.allocate != nullptr ? own.allocate(own.user, bytes, {})
                                           : allocate_block(bytes, false);
          },
      .release =
          [](void* user, void* memory, std::int64_t bytes) {
            const Resources& own = resources_of(launch_of(user).execution_.host);
            if (own.allocate == nullptr) return release_block(memory, bytes);
            if (own.release != nullptr) own.release(own.user, memory, bytes, {});
          },
      .resolve =
          [](void* user, const cpu::Job* job, Part part, bool needed) {
            CpuLaunch& launch = launch_of(user);
            auto& own = const_cast<CpuJob&>(static_cast<const CpuJob&>(*job));
            return find_cpu_kernel(own, part, needed, launch.patience_, launch.execution_.host,
                                   launch.execution_.was_ready);
          },
  };
  if (context_.forced != 0) patience_ = Patience::Always;
}

[[gnu::hot, gnu::flatten]] std::int64_t CpuLaunch::run_step(Execution& execution, BoundStep& step) {
  return run_with<CpuLaunch>(execution, step);
}

[[gnu::noinline]] void CpuLaunch::raise(const Outcome& outcome) {
  if (outcome.status == Outcome::Status::NoMemory) fail_allocation(failed_bytes_);
  bool lacked_memory = step_.counter && step_.counter->lacked_memory.exchange(false);
  for (const cpu::Job* job = &*step_.main; job != nullptr; job = job->next_check) {
    lacked_memory = static_cast<const CpuJob*>(job)->lacked_memory.exchange(false) || lacked_memory;
  }
  if (lacked_memory) fail(ErrorKind::Memory, "the interpreter could not allocate its variables");
  const auto* check = static_cast<const CpuJob*>(static_cast<const cpu::Job*>(outcome.check));
  raise_failure(execution_.request.names, check != nullptr ? &step_.checks[check->check] : nullptr,
                outcome);
}

Outcome CpuLaunch::create(const Record& /*record*/, std::int64_t length) {
  const NewArray array = execution_.describe(step_, length);
  if (array.zeroed && array.bytes >= kLargeBlock && length < 0) [[unlikely]] {
    create_zeroed(array);
  } else {
    execution_.create(array);
  }
  return {};
}

[[gnu::noinline]] void CpuLaunch::create_zeroed(NewArray array) {
  const cpu::Facts& facts = step_.main->facts;
  const auto bytes = static_cast<std::int64_t>(array.bytes);
  const Forecast ahead = forecast();
  const bool clustered =
      ahead.choice.strategy == Strategy::Hot || ahead.choice.strategy == Strategy::Runs;
  array.zeroed = clustered || facts.span < bytes / 2 || facts.positions < bytes / kDenseGap;
  execution_.create(array);
  if (array.zeroed) return;
  execution_.host.will_take_long();
  context_.uncleared_bytes = bytes;
}

/// A host that brings its own threads has decided how many to use.
bool CpuLaunch::is_raced() const {
  const cpu::Facts& facts = step_.main->facts;
  // A scatter has more ways, which differ more.
  return facts.cost >= context_.tuning->raced_cost / (facts.slice > 1 ? 2 : 1) &&
         context_.forced == 0 && resources_of(execution_.host).parallel_for == nullptr;
}

[[gnu::noinline]] cpu::Status CpuLaunch::run_in_race() {
  const auto threads = static_cast<int>(context_.threads);
  std::unique_ptr<Race>& race = step_.races[threads > 1 ? 1 : 0];
  if (!race || race->threads() != threads) {
    if (tier() == Tier::Jit && !step_.precompiled) precompile();
    race = std::make_unique<Race>(field_of(*step_.main, context_),
                                  step_.precompiled ? 0 : kCompileWait);
  }
  Way way = race->next();
  const std::int64_t rank = way.variation.rank;
  // Other traffic alone takes the kernels of the first call.
  const bool tentative = race->is_trial() && (rank > 0 || way.alone);
  way.variation.tentative = tentative ? 1 : 0;
  if (tentative) patience_ = Patience::Never;
  const bool was_ready = std::exchange(execution_.was_ready, true);
  std::int64_t& depth = step_.main->facts.fetch_depth;
  const std::int64_t usual_depth = depth;
  if (way.other_depth) depth = other_depth(step_.main->facts);
  const bool watches = race->watches_for_crowding();
  const double own_start = watches ? time_on_core() : 0;
  const auto start = std::chrono::steady_clock::now();
  const cpu::Status status = cpu::run(*step_.main, taking(way, context_));
  depth = usual_depth;
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  const bool typical = std::exchange(execution_.was_ready, was_ready);
  patience_ = Patience::IfLarge;
  if (status == cpu::Status::Declined) {  // There is no such way, or its kernels are on their way.
    race->withdraw();
    return run_in_race();
  }
  execution_.was_ready = was_ready && typical;
  if (status != cpu::Status::Ok) return status;
  if (watches && typical) race->record_share_of_core((time_on_core() - own_start) / took.count());
  const bool preempted = race->may_have_stalled(took.count()) && was_preempted();
  rank == way.variation.rank ? race->record(took.count(), typical, preempted) : race->withdraw();
  // A job that takes far longer than its estimate may have been denied threads that it could use.
  std::int64_t& cost = step_.main->facts.cost;
  const auto measured = static_cast<std::int64_t>(1000 * race->early_time());
  if (measured > 2 * cost &&
      cpu::useful_pieces(measured, context_) > cpu::useful_pieces(cost, context_)) {
    cost = measured;
    step_.work = std::max(step_.work, measured);
    step_.precompiled = false;  // Other strategies are now worth trying.
    race.reset();
  }
  return status;
}

Outcome CpuLaunch::run(const Record& record) {
  if (step_.work > kLongCall) execution_.host.will_take_long();
  // In fill mode a write to an empty array has positions, and nowhere to merge them.
  const cpu::Status status = record.bytes == 0 ? cpu::verify(*record.job, context_)
                             : is_raced()      ? run_in_race()
                                               : cpu::run(*record.job, context_);
  return outcome_of(status, *record.job, context_);
}

Outcome CpuLaunch::count(const Record& record) {
  if (step_.work > kLongCall) execution_.host.will_take_long();
  Outcome outcome = outcome_of(cpu::count(*record.job, *record.counter, context_, counts_),
                               *record.job, context_);
  outcome.length = counts_.total();
  if (outcome.ok()) execution_.check_length(step_, outcome.length);
  return outcome;
}

Outcome CpuLaunch::compact(const Record& record) {
  if (step_.work > kLongCall) execution_.host.will_take_long();
  return outcome_of(cpu::compact(*record.job, context_, counts_), *record.job, context_);
}

std::int64_t CpuLaunch::measure() const {
  return *reinterpret_cast<const std::int64_t*>(context_.arrays[step_.destination()]);
}

Forecast CpuLaunch::forecast() {
  const CpuJob& main = *step_.main;
  if (main.facts.positions == 0 || main.facts.width == 0) {
    return {{}, {Strategy::Direct, 1, "there is nothing to do but the checks"}, {Part::Direct}};
  }
  cpu::Sample sample;
  const bool scatters = main.facts.slice > 1 && !main.program.statement.compacts &&
                        !cpu::has_sole_strategy(main.facts) && execution_.has_keys(step_);
  const bool sampled = scatters && cpu::take_sample(main, context_, sample);
  const cpu::Statistics statistics = sampled ? cpu::summarise(sample) : cpu::Statistics{};
  cpu::Facts facts = main.facts;
  // Of keys that an earlier step is yet to make, no pattern is known.
  if (!sampled && facts.hint == static_cast<std::int64_t>(cpu::Hint::Auto))
    facts.hint = static_cast<std::int64_t>(cpu::Hint::Rare);
  // A call that takes no sample chooses without one.
  const cpu::Statistics known = cpu::wants_sample(facts, context_) ? statistics : cpu::Statistics{};
  const cpu::Choice choice = cpu::choose(facts, known, context_);
  const bool streams = cpu::can_stream(facts) && !main.program.statement.compacts &&
                       cpu::traffic_of(facts, known, context_) == cpu::Traffic::Streamed;
  return {statistics, choice, cpu::parts_in(cpu::parts_of(choice.strategy, facts, known)), streams};
}

void CpuLaunch::precompile() {
  step_.precompiled = true;
  const Patience usual = std::exchange(patience_, Patience::Always);
  const auto compile = [&](CpuJob& job, Part part) {
    find_cpu_kernel(job, part, true, patience_, execution_.host, execution_.was_ready);
  };
  CpuJob& main = *step_.main;
  const Forecast ahead = forecast();
  for (const Part part : ahead.parts) compile(main, part);
  if (main.facts.positions > 0 && main.facts.width > 0 && !cpu::has_sole_strategy(main.facts)) {
    std::int64_t parts = cpu::wants_sample(main.facts, context_) ? bit(Part::Keys) : 0;
    for (Way way : std::span(Race::kWays).first(is_raced() ? Race::kWays.size() : 1)) {
      const cpu::Choice choice = cpu::choose(main.facts, ahead.statistics, taking(way, context_));
      parts |= cpu::parts_of(choice.strategy, main.facts, ahead.statistics);
    }
    // Other indices of this shape may have no pattern, or overflow a log.
    const cpu::Choice general = cpu::general_summation(main.facts);
    parts |= row_of(cpu::schedule(main.facts, {}, general, context_).choices[0].strategy).parts;
    for (const Part part : cpu::parts_in(parts)) compile(main, part);
  }
  if (step_.counter) compile(*step_.counter, Part::Direct);
  const bool checks_first = step_.counter || !step_.fresh;
  for (const auto& check : step_.check_jobs) {
    if (check->covered != cpu::Cover::All || checks_first) compile(*check, Part::Direct);
  }
  patience_ = usual;
}

}  // namespace indexjit
