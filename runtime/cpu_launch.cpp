#include "runtime/cpu_launch.h"

#include <cstring>

#include "indexjit/indexjit.h"
#include "runtime/cpu_kernels.h"
#include "runtime/diagnose.h"
#include "runtime/memory.h"
#include "runtime/threads.h"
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

constexpr Resources kNoResources;

CpuLaunch& launch_of(void* user) { return *static_cast<CpuLaunch*>(user); }

const Resources& resources_of(const Host& host) {
  return host.resources != nullptr ? *host.resources : kNoResources;
}

std::vector<Part> parts_of(Strategy strategy, bool threaded) {
  switch (strategy) {
    case Strategy::Private: return {Part::Private, Part::Merge};
    case Strategy::Hot: return {Part::Hot, Part::Merge};
    case Strategy::Runs: return {Part::Runs, Part::Merge};
    case Strategy::Grouped: return {Part::Grouped, Part::Keys};
    case Strategy::Owned:
      if (threaded) return {Part::Owned, Part::Keys, Part::Direct};
      break;
    case Strategy::Direct: break;
  }
  return {Part::Direct};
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
  const std::int64_t pieces = driver::useful_pieces(bytes * kClearCost, context_.threads);
  driver::for_each(context_, pieces, [&](std::int64_t index) {
    const driver::Piece piece = driver::cut(bytes, pieces, index, driver::kCacheLine);
    std::memset(result + piece.begin, 0, piece.end - piece.begin);
    return 0;
  });
  return result;
}

void CpuLaunch::run(bool fresh) {
  if (prepared_.work > kLongCall) host_.will_take_long();
  context_.fresh = fresh ? 1 : 0;
  finish(driver::run(*prepared_.main, context_));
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
  const driver::Choice choice = driver::choose(
      main.facts, driver::wants_statistics(main.facts) ? statistics : driver::Statistics{});
  return {statistics, choice,
          parts_of(choice.strategy, driver::useful_owners(main.facts, context_.threads) > 1)};
}

void CpuLaunch::precompile() {
  eager_ = true;
  const auto compile = [&](Step& step, Part part) {
    find_cpu_kernel(step, part, host_, true, was_ready_);
  };
  Step& main = *prepared_.main;
  const bool threaded = driver::useful_owners(main.facts, context_.threads) > 1;
  // Other indices of this shape may call for the general strategy, or overflow into it.
  for (const Part part : forecast().parts) compile(main, part);
  if (main.facts.positions > 0 && main.facts.width > 0) {
    for (const Part part : parts_of(driver::choose_general(main.facts).strategy, threaded))
      compile(main, part);
  }
  if (prepared_.count) compile(*prepared_.count, Part::Direct);
  const bool checks_first =
      prepared_.count || (request_.verb != Verb::Get && request_.verb != Verb::Grad);
  for (const auto& check : prepared_.checks) {
    if (check->covered == 0 || checks_first) compile(*check, Part::Direct);
  }
}

}  // namespace indexjit
