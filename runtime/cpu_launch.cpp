#include "runtime/cpu_launch.h"

#include <chrono>
#include <cstring>

#include "compiler/llvm/machine.h"
#include "indexjit/indexjit.h"
#include "runtime/cpu_kernels.h"
#include "runtime/diagnose.h"
#include "runtime/memory.h"
#include "runtime/settings.h"
#include "runtime/threads.h"
#include "runtime/tuning.h"
#include "templates/driver/schedule.h"
#include "templates/driver/summation.h"
#include "templates/driver/support.h"

namespace indexjit {
namespace {

using driver::Part;
using driver::Strategy;

/// Picoseconds. Shorter calls keep the GIL: getting it back can take far longer than they do.
constexpr std::int64_t kLongCall = 30'000'000;
/// Picoseconds. A sleeping worker would arrive as a shorter call ends.
constexpr std::int64_t kBriefCall = 60'000'000;

/// With an update for every so many bytes, each huge page of a gradient is bound to be touched.
constexpr std::int64_t kDenseGap = 128 << 10;
constexpr std::int64_t kClearCost = 20;  // Picoseconds for a byte.

/// Nanoseconds that a job must have run for before a trial may cost it a compile.
constexpr double kCompileWait = 250e6;

constexpr Resources kNoResources;

CpuLaunch& launch_of(void* user) { return *static_cast<CpuLaunch*>(user); }

const Resources& resources_of(const Host& host) {
  return host.resources != nullptr ? *host.resources : kNoResources;
}

/// The driver may change the way's rank.
driver::Context taking(Way& way, driver::Context context) {
  context.variation = &way.variation;
  if (way.alone) context.threads = 1;
  return context;
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): `counts_` is large, and `count` fills it.
CpuLaunch::CpuLaunch(const Request& request, Prepared& prepared, Host& host, char* const* arrays)
    : request_(request), prepared_(prepared), host_(host) {
  const int threads = resources_of(host).threads;
  context_ = {
      .arrays = arrays,
      .fresh = 0,
      .threads = threads > 0 ? std::min(threads, kMaxThreads) : get_num_threads(),
      .tuning = &prepared.preferences.tuning,
      .forced = forced_strategy.load(std::memory_order_relaxed),
      .variation = nullptr,
      .user = this,
      .parallel_for =
          [](void* user, std::int64_t count, driver::Task task, void* closure) {
            const Resources& own = resources_of(launch_of(user).host_);
            if (own.parallel_for != nullptr)
              return own.parallel_for(own.user, count, task, closure);
            const CpuLaunch& launch = launch_of(user);
            parallel_for(static_cast<int>(launch.context_.threads),
                         launch.prepared_.work < kBriefCall, count, task, closure);
          },
      .allocate =
          [](void* user, std::int64_t bytes) {
            const Resources& own = resources_of(launch_of(user).host_);
            launch_of(user).failed_bytes_ = bytes;
            return own.allocate != nullptr ? own.allocate(own.user, bytes, {})
                                           : allocate_block(bytes, false);
          },
      .release =
          [](void* user, void* memory, std::int64_t bytes) {
            const Resources& own = resources_of(launch_of(user).host_);
            if (own.allocate == nullptr) return release_block(memory, bytes);
            if (own.release != nullptr) own.release(own.user, memory, bytes, {});
          },
      .resolve =
          [](void* user, const driver::Job* job, Part part) {
            CpuLaunch& launch = launch_of(user);
            auto& step = const_cast<Step&>(static_cast<const Step&>(*job));
            return find_cpu_kernel(step, part, launch.host_, launch.eager_, launch.was_ready_);
          },
  };
}

void CpuLaunch::finish(driver::Status status) {
  if (status == driver::Status::Ok) [[likely]]
    return;
  if (status == driver::Status::NoMemory) fail_allocation(failed_bytes_);
  host_.will_take_long();
  diagnose(request_, prepared_, context_.arrays);
}

char* CpuLaunch::allocate_result(NewArray array) {
  if (!array.zeroed || array.bytes < kLargeBlock) [[likely]]
    return host_.allocate_result(array);
  const driver::Facts& facts = prepared_.main->facts;
  const auto bytes = static_cast<std::int64_t>(array.bytes);
  const Forecast ahead = forecast();
  const bool clustered =
      ahead.choice.strategy == Strategy::Hot || ahead.choice.strategy == Strategy::Runs;
  array.zeroed = clustered || facts.span < bytes / 2 || facts.positions < bytes / kDenseGap;
  char* result = host_.allocate_result(array);
  if (array.zeroed) return result;
  host_.will_take_long();
  const std::int64_t pieces = driver::useful_pieces(bytes * kClearCost, context_);
  driver::for_each(context_, pieces, [&](std::int64_t index) {
    const driver::Piece piece = driver::cut(bytes, pieces, index, driver::kCacheLine);
    std::memset(result + piece.begin, 0, piece.end - piece.begin);
    return 0;
  });
  return result;
}

/// A host that brings its own threads has decided how many to use.
bool CpuLaunch::is_raced() const {
  return prepared_.main->facts.cost >= context_.tuning->raced_cost && context_.forced == 0 &&
         resources_of(host_).parallel_for == nullptr;
}

driver::Status CpuLaunch::run_in_race() {
  const auto threads = static_cast<int>(context_.threads);
  std::unique_ptr<Race>& race = prepared_.races[threads > 1 ? 1 : 0];
  if (!race || race->threads() != threads) {
    if (tier() == Tier::Jit && !prepared_.precompiled) precompile();
    const int ranks = prepared_.main->facts.slice > 1 ? driver::Shortlist::kMaxSize : 1;
    race = std::make_unique<Race>(threads, ranks, prepared_.precompiled ? 0 : kCompileWait);
  }
  Way way = race->next();
  const std::int64_t rank = way.variation.rank;
  const auto start = std::chrono::steady_clock::now();
  const driver::Status status = driver::run(*prepared_.main, taking(way, context_));
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  if (status != driver::Status::Ok) return status;
  rank == way.variation.rank ? race->record(took.count(), was_ready_) : race->withdraw();
  // A job that takes far longer than its estimate may have been denied threads that it could use.
  std::int64_t& cost = prepared_.main->facts.cost;
  const auto measured = static_cast<std::int64_t>(1000 * race->early_time());
  if (measured > 2 * cost &&
      driver::useful_pieces(measured, context_) > driver::useful_pieces(cost, context_)) {
    cost = measured;
    race.reset();
  }
  return status;
}

void CpuLaunch::run(bool fresh) {
  if (prepared_.work > kLongCall) host_.will_take_long();
  context_.fresh = fresh ? 1 : 0;
  finish(is_raced() ? run_in_race() : driver::run(*prepared_.main, context_));
  if (was_ready_) count_hit();
}

std::int64_t CpuLaunch::count() {
  if (prepared_.work > kLongCall) host_.will_take_long();
  finish(driver::count(*prepared_.main, *prepared_.count, context_, counts_));
  return counts_.total();
}

void CpuLaunch::compact() {
  if (prepared_.work > kLongCall) host_.will_take_long();
  finish(driver::compact(*prepared_.main, context_, counts_));
  if (was_ready_) count_hit();
}

Forecast CpuLaunch::forecast() {
  const Step& main = *prepared_.main;
  if (main.facts.positions == 0 || main.facts.width == 0) {
    return {{}, {Strategy::Direct, 1, "there is nothing to do but the checks"}, {Part::Direct}};
  }
  driver::Sample sample;
  const bool scatters = main.facts.slice > 1 && !main.program.statement.compacts;
  const bool sampled = scatters && driver::take_sample(main, context_, sample);
  const driver::Statistics statistics = sampled ? driver::summarise(sample) : driver::Statistics{};
  context_.fresh =
      request_.verb == Verb::Get || request_.verb == Verb::Grad || request_.copy ? 1 : 0;
  const driver::Choice choice = driver::choose(main.facts, statistics, context_);
  return {statistics, choice, cpu::parts_in(row_of(choice.strategy).parts)};
}

void CpuLaunch::precompile() {
  eager_ = prepared_.precompiled = true;
  const auto compile = [&](Step& step, Part part) {
    find_cpu_kernel(step, part, host_, true, was_ready_);
  };
  Step& main = *prepared_.main;
  const Forecast ahead = forecast();
  for (const Part part : ahead.parts) compile(main, part);
  if (main.facts.positions > 0 && main.facts.width > 0) {
    std::int64_t parts = driver::wants_sample(main.facts, context_) ? bit(Part::Keys) : 0;
    for (Way way : std::span(Race::kWays).first(is_raced() ? Race::kWays.size() : 1)) {
      const driver::Choice choice =
          driver::choose(main.facts, ahead.statistics, taking(way, context_));
      parts |= row_of(choice.strategy).parts;
    }
    // Other indices of this shape may have no pattern, or overflow a log.
    const driver::Choice general = driver::general_summation(main.facts);
    parts |= row_of(driver::schedule(main.facts, {}, general, context_).choices[0].strategy).parts;
    for (const Part part : cpu::parts_in(parts)) compile(main, part);
  }
  if (prepared_.count) compile(*prepared_.count, Part::Direct);
  const bool checks_first =
      prepared_.count || (request_.verb != Verb::Get && request_.verb != Verb::Grad);
  for (const auto& check : prepared_.checks) {
    if (check->covered == 0 || checks_first) compile(*check, Part::Direct);
  }
}

}  // namespace indexjit
