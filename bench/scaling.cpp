// Simulates 2 to 64 threads. A host's `parallel_for` runs the tasks one after another and times
// each, which gives the total work, and the critical path if each task went to the first free
// thread. Memory bandwidth, and the cost of handing tasks over, are not simulated.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>

#include "indexjit/indexjit.h"

namespace {

namespace ij = indexjit;
using Clock = std::chrono::steady_clock;
using std::int64_t;

constexpr int kJudgedThreads = 32;
constexpr double kMostWork = 2;
constexpr double kLeastSpeedUp = 12;
constexpr int kRounds = 11;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Simulation {
  int threads;
  double overlapped = 0;  ///< Seconds of tasks that real threads would have run beside others.

  static void parallel_for(void* user, int64_t count, void (*task)(void*, int64_t), void* closure) {
    auto& self = *static_cast<Simulation*>(user);
    std::vector<double> busy_until(self.threads);
    for (int64_t index = 0; index < count; ++index) {
      const auto start = Clock::now();
      task(closure, index);
      const double took = seconds_since(start);
      *std::ranges::min_element(busy_until) += took;
      self.overlapped += took;
    }
    self.overlapped -= std::ranges::max(busy_until);
  }
};

struct Cost {
  double work = INFINITY, path = INFINITY;
};

Cost simulate(const ij::Plan& plan, ij::PlanArguments arguments, int threads) {
  Simulation simulation{threads};
  const ij::Plan hosted = plan.with(
      {.user = &simulation, .parallel_for = Simulation::parallel_for, .threads = threads});
  const auto start = Clock::now();
  hosted.run(arguments);
  const double work = seconds_since(start);
  return {work, work - simulation.overlapped};
}

std::mt19937_64 generator(0);  // NOLINT(*-random-generator-seed): every run has the same indices.

/// An array of the given shape, in memory as a result would get, whose elements all equal 1.
ij::Array ones(ij::Extents shape, ij::DType dtype = ij::f32) {
  const float one = 1;
  const ij::Extents no_strides(shape.size());
  return ij::at(ij::ArrayRef(&one, std::move(shape), no_strides)).get(dtype);
}

ij::Array indices(int64_t count, const std::function<int64_t(int64_t)>& at) {
  std::vector<int64_t> items(count);
  for (int64_t position = 0; position < count; ++position) items[position] = at(position);
  return ij::at(items).get();
}

int64_t below(int64_t bound) { return static_cast<int64_t>(generator() % bound); }

ij::Array uniform(int64_t count, int64_t rows) {
  return indices(count, [&](int64_t) { return below(rows); });
}

/// Frequencies fall about as 1/rank, and the ranks are scattered over the rows.
ij::Array zipf(int64_t count, int64_t rows) {
  std::uniform_real_distribution<double> exponent(0, std::log(static_cast<double>(rows)));
  return indices(count, [&](int64_t) {
    return static_cast<int64_t>(std::exp(exponent(generator))) * 1'000'003 % rows;
  });
}

/// Prints a line, and says whether the job meets the targets.
bool report(const char* name, const char* text, const std::vector<ij::Array>& arrays) {
  const ij::Plan plan = ij::compile(text);
  const std::vector<ij::PlanArgument> arguments(arrays.begin(), arrays.end());
  constexpr std::array kThreads{1, 2, 4, 8, 16, kJudgedThreads, 64};
  std::array<Cost, kThreads.size()> costs;
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t at = 0; at < kThreads.size(); ++at) {
      simulate(plan, arguments, kThreads[at]);  // Leaves scratch of the right size to be reused.
      const Cost cost = simulate(plan, arguments, kThreads[at]);
      costs[at] = {std::min(costs[at].work, cost.work), std::min(costs[at].path, cost.path)};
    }
  }
  std::printf("%-44s %7.1f ms", name, costs[0].work * 1e3);
  bool meets = true;
  for (std::size_t at = 1; at < kThreads.size(); ++at) {
    const double work = costs[at].work / costs[0].work;
    const double speed_up = costs[0].work / costs[at].path;
    std::printf(" | %4.2f %4.1f", work, speed_up);
    if (kThreads[at] == kJudgedThreads) meets = work <= kMostWork && speed_up >= kLeastSpeedUp;
  }
  std::printf("%s\n", meets ? "" : "  missed");
  std::fflush(stdout);
  return meets;
}

}  // namespace

int main() {
  constexpr int64_t kMany = 1 << 23;
  constexpr int64_t kRows = 1 << 20;
  std::printf(
      "For 2, 4, 8, 16, 32 and 64 threads: the work over one thread's, and one thread's\n"
      "time over the critical path.\n");
  int missed = 0;
  const auto job = [&](const char* name, const char* text, const std::vector<ij::Array>& arrays) {
    missed += report(name, text, arrays) ? 0 : 1;
  };
  const auto add = [&](const char* name, const ij::Extents& table, const ij::Array& index,
                       ij::DType dtype = ij::f32) {
    ij::Extents values = table;
    values[0] = index.size();
    job(name, "x[i] += v", {ones(table, dtype), index, ones(values, dtype)});
  };
  const auto near = [](int64_t count, int64_t share, int64_t spread) {
    return indices(count, [&](int64_t at) { return at / share + below(spread); });
  };
  job("read scalars", "x[i]", {ones({kMany}), uniform(kMany, kMany)});
  job("read rows of 64", "x[i]", {ones({kRows / 4, 64}), uniform(kRows / 2, kRows / 4)});
  job("read columns", "x[:, i]", {ones({20'000, 512}), uniform(256, 512)});
  job("read by a mask", "x[m]", {ones({kMany}), ij::at(uniform(kMany, 2)).get(ij::boolean)});
  add("add scalars, 128 MiB", {4 * kMany}, uniform(kMany, 4 * kMany));
  add("add scalars, 8 MiB", {kMany / 4}, uniform(kMany, kMany / 4));
  add("add scalars, 1 MiB", {kMany / 32}, uniform(kMany, kMany / 32));
  add("add scalars, 40 KB", {10'000}, uniform(kMany, 10'000));
  add("add scalars, 16 hot slots", {kMany}, uniform(kMany, 16));
  add("add scalars, sorted in runs of 100", {kMany / 100 + 1}, near(kMany, 100, 1));
  add("add scalars, nearly sorted", {kMany}, near(kMany, 2, 1000));
  add("add scalars, Zipf", {kMany}, zipf(kMany, kMany));
  add("add float16 scalars", {4 * kMany}, uniform(kMany / 4, 4 * kMany), ij::f16);
  add("add rows of 3", {kRows, 3}, uniform(kMany / 2, kRows));
  add("add rows of 3, nearly sorted", {kRows, 3}, near(kMany / 2, 8, 1000));
  add("add rows of 16", {kRows, 16}, uniform(2 * kRows, kRows));
  add("add rows of 768, Zipf", {50'257, 768}, zipf(32'768, 50'257));
  add("add float16 rows of 768, Zipf", {50'257, 768}, zipf(32'768, 50'257), ij::f16);
  add("add rows of 4,096 to 8", {8, 4096}, uniform(4096, 8));
  job("set scalars", "x[i] = v", {ones({kMany}), uniform(kMany, kMany), ones({kMany})});
  job("set rows of 256", "x[i] = v",
      {ones({kRows / 8, 256}), uniform(kRows / 16, kRows / 8), ones({kRows / 16, 256})});
  job("max of scalars", "x[i] max= v", {ones({kRows}), uniform(kMany, kRows), ones({kMany})});
  job("y[d] += x[s], scalars", "y[d] += x[s]",
      {ones({kRows}), uniform(kMany, kRows), ones({kRows}), uniform(kMany, kRows)});
  job("y[d] += x[s], rows of 64, Zipf", "y[d] += x[s]",
      {ones({kRows / 8, 64}), zipf(kRows, kRows / 8), ones({kRows / 8, 64}),
       uniform(kRows, kRows / 8)});
  std::printf(
      "%d missed the targets at %d threads: at most %g times the work, and a path %g times "
      "shorter\n",
      missed, kJudgedThreads, kMostWork, kLeastSpeedUp);
}
