// The cost of a warm call on tiny arrays from C++, through the shared library.
#include <benchmark/benchmark.h>

#include "indexjit/indexjit.h"

namespace {

namespace ij = indexjit;

struct Arrays {
  std::vector<float> table = std::vector<float>(64 * 16, 1);
  std::vector<float> rows = std::vector<float>(8 * 16);
  std::vector<std::int64_t> positions{5, 63, 0, 17, 17, 40, 2, 9};
  ij::ArrayRef x{table.data(), {64, 16}};
  ij::ArrayRef out{rows.data(), {8, 16}};
  ij::ArrayRef i{positions};
};

void plan_into_output(benchmark::State& state) {
  const Arrays a;
  const ij::Plan read = ij::compile("x[i]");
  read.prepare({a.x, a.i});
  for ([[maybe_unused]] auto step : state) read.into(a.out, a.x, a.i);
}
BENCHMARK(plan_into_output);

void plan_into_new_array(benchmark::State& state) {
  const Arrays a;
  const ij::Plan read = ij::compile("x[i]");
  read.prepare({a.x, a.i});
  for ([[maybe_unused]] auto step : state) benchmark::DoNotOptimize(read(a.x, a.i));
}
BENCHMARK(plan_into_new_array);

}  // namespace
