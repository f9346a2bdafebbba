// Compiled code on several threads. Python's tests go much further, but don't run under the
// sanitizers or on another architecture.
#include <map>
#include <random>

#include "runtime/cpu/tuning.h"
#include "tests/cpp/api_support.h"

namespace {

constexpr int kThreads = 3;

Indices random_indices(std::size_t count, std::int64_t bound) {
  std::mt19937_64 random(count + bound);
  Indices indices(count);
  for (std::int64_t& index : indices) index = static_cast<std::int64_t>(random() % bound);
  return indices;
}

/// Of both signs and with fractions, where the type has them.
ij::Array random_array(ij::DType dtype, const ij::Extents& shape) {
  const UseTier tier(ij::Tier::Interpreter);
  const ij::Array source = counting(shape);
  const Indices numbers = random_indices(source.size(), 2000);
  const float lowest = dtype.kind == ij::Kind::UInt ? 0 : -100;
  std::ranges::transform(numbers, source.values<float>().begin(),
                         [&](std::int64_t n) { return lowest + static_cast<float>(n) / 10; });
  return ij::at(source).get(dtype);
}

std::string_view bytes_of(const ij::Array& array) {
  return {static_cast<const char*>(array.data()),
          static_cast<std::size_t>(array.size()) * array.dtype().size};
}

/// Makes the arguments by their names, runs a plan in both tiers, and compares the bits.
void expect_same_in_both_tiers(const std::string& text, ij::DType dtype) {
  constexpr std::int64_t kCount = 131;  // Whole vectors and a rest, at every width.
  constexpr std::int64_t kRows = 23;
  constexpr std::int64_t kWidth = 37;
  const std::map<std::string, ij::ArrayRef> arrays{{"x", random_array(dtype, {kRows})},
                                                   {"v", random_array(dtype, {kCount})},
                                                   {"table", random_array(dtype, {kRows, kWidth})},
                                                   {"rows", random_array(dtype, {kCount, kWidth})},
                                                   {"i", random_indices(kCount, kRows)},
                                                   {"wild", random_indices(kCount, 3 * kRows)},
                                                   {"offsets", Indices{0, 1, 1, 40, 47, kCount}}};
  const ij::Plan plan =
      ij::compile(text, {.mode = ij::Mode::Fill, .copy = true}).with({.threads = kThreads});
  std::vector<ij::PlanArgument> arguments;
  for (const std::string& name : plan.parameters()) arguments.emplace_back(arrays.at(name));
  const auto run = [&](ij::Tier tier) {
    const UseTier used(tier);
    return plan.run_all(arguments).at(0);
  };
  const ij::Array interpreted = run(ij::Tier::Interpreter);
  const ij::Array compiled = run(ij::Tier::Jit);
  EXPECT_TRUE(bytes_of(compiled) == bytes_of(interpreted))
      << text << " on kind " << static_cast<int>(dtype.kind) << " of " << dtype.size << " bytes";
}

void expect_same_in_both_tiers(const std::vector<std::string>& texts,
                               const std::vector<ij::DType>& dtypes) {
  for (const std::string& text : texts) {
    for (const ij::DType dtype : dtypes) expect_same_in_both_tiers(text, dtype);
  }
}

TEST(Kernels, MoveElementsAsTheInterpreterDoes) {
  expect_same_in_both_tiers({"x[wild]", "x[i.astype(uint8)]", "table[wild]", "table[i, ::3]",
                             "table[i, ::-1]", "rows.T[:, i]", "table[i, i // 2]", "v[i % 3 == 0]",
                             "rows[i > 9]", "x[wild] = v", "table[i, ::2] = rows[:, :19]"},
                            {ij::u8, ij::f16, ij::f32, ij::i64, ij::c128});
}

TEST(Kernels, CombineAsTheInterpreterDoes) {
  expect_same_in_both_tiers(
      {"x[wild] += v", "table[i] += rows", "table[i] max= rows", "x[i] min= v", "sum(rows, axis=1)",
       "sum(rows, by=segments(offsets))", "mean(v, by=groups(i))", "argmax(rows, axis=0)",
       "max(v, by=segments(offsets))"},
      {ij::i8, ij::f16, ij::bf16, ij::f32, ij::f64});
}

TEST(Kernels, ComputeAsTheInterpreterDoes) {
  expect_same_in_both_tiers({"v * x[i] + v", "v // x[i]", "v % x[i]", "v / x[i]",
                             "where(v < x[i], abs(v), minimum(v, 3))"},
                            {ij::i8, ij::u32, ij::i64, ij::f16, ij::bf16, ij::f32, ij::f64});
  expect_same_in_both_tiers({"exp(v)", "log(abs(v))", "sqrt(abs(v))", "round(v) + floor(v)",
                             "softmax(v, by=segments(offsets))"},
                            {ij::f16, ij::f32, ij::f64});
  expect_same_in_both_tiers({"v * x[i]", "v / x[i]", "table[i] += rows"}, {ij::c64, ij::c128});
}

TEST(Kernels, ConvertAsTheInterpreterDoes) {
  for (const std::string type :
       {"bool", "int8", "uint16", "int32", "uint64", "float16", "bfloat16", "float32", "float64"}) {
    // The fourth power is out of range for some types, and the quotient infinite for some elements.
    expect_same_in_both_tiers({"(v * v * v * x[i] / i.astype(int8)).astype(" + type + ")"},
                              {ij::f16, ij::f32, ij::f64});
    expect_same_in_both_tiers({"v.astype(" + type + ")"}, {ij::i8, ij::u64, ij::bf16});
  }
}

/// A job that a strategy is right for.
struct Job {
  const char* strategy;
  ij::DType dtype;
  std::int64_t count, rows, width;
  std::int64_t distinct;  ///< How many of the rows are written to.
  bool sorted = false;
  bool forced = true;  ///< Those that reorder a sum come about by the job alone.
};

class Strategies : public testing::TestWithParam<Job> {
  void TearDown() override { ij::force_strategy(""); }
};

TEST_P(Strategies, SumAsAPlainLoopDoesOnSeveralThreads) {
  const Job job = GetParam();
  const UseTier tier(ij::Tier::Jit);
  Indices index = random_indices(job.count, job.distinct);
  for (std::int64_t& row : index) row *= job.rows / job.distinct;
  if (job.sorted) std::ranges::sort(index);
  // Small whole numbers, whose sums are exact in any order.
  const Indices values = random_indices(job.count * job.width, 4);
  Floats expected(job.rows * job.width);
  for (std::int64_t at = 0; at < std::ssize(values); ++at)
    expected[index[at / job.width] * job.width + at % job.width] += static_cast<float>(values[at]);

  const Floats zeros(expected.size());
  const ij::Array x = ij::at({zeros.data(), {job.rows, job.width}}).get(job.dtype);
  const ij::Array v = ij::at({values.data(), {job.count, job.width}}).get(job.dtype);
  const ij::Plan add = ij::compile("x[i] += v").with({.threads = kThreads});
  if (job.forced) ij::force_strategy(job.strategy);
  EXPECT_THAT(add.explain({x, index, v}), HasSubstr(std::string("strategy: ") + job.strategy));
  add(x, index, v);
  index.back() = job.rows;
  EXPECT_RAISES(Index, "out of bounds", add(x, index, v));  // And writes nothing.
  ij::force_strategy("");
  EXPECT_TRUE(floats(ij::at(x).get(ij::f32)) == expected);
}

// clang-format off
const Job kJobs[] = {
    {.strategy = "direct", .dtype = ij::f32, .count = 300, .rows = 50, .width = 5, .distinct = 50},
    {.strategy = "columns", .dtype = ij::f32, .count = 40, .rows = 4, .width = 9001, .distinct = 4},
    {.strategy = "owned", .dtype = ij::f32, .count = 50'001, .rows = 500'000, .width = 1, .distinct = 500'000},
    {.strategy = "clustered", .dtype = ij::f64, .count = 50'001, .rows = 500'000, .width = 1, .distinct = 500'000, .sorted = true},
    {.strategy = "held", .dtype = ij::f32, .count = 20'001, .rows = 30'000, .width = 19, .distinct = 1000, .sorted = true},
    {.strategy = "distinct", .dtype = ij::f32, .count = 10'001, .rows = 200'000, .width = 19, .distinct = 200'000},
    {.strategy = "partitioned", .dtype = ij::f32, .count = 50'001, .rows = 500'000, .width = 1, .distinct = 500'000},
    {.strategy = "ticketed", .dtype = ij::f32, .count = 10'001, .rows = 30'000, .width = 19, .distinct = 30'000},
    {.strategy = "listed", .dtype = ij::f32, .count = 10'001, .rows = 30'000, .width = 19, .distinct = 30'000},
    {.strategy = "grouped", .dtype = ij::f16, .count = 3001, .rows = 10'000, .width = 65, .distinct = 10'000},
    {.strategy = "widened", .dtype = ij::bf16, .count = 20'001, .rows = 10'000, .width = 3, .distinct = 10'000},
    {.strategy = "carried", .dtype = ij::bf16, .count = 20'001, .rows = 10'000, .width = 1, .distinct = 10'000, .sorted = true},
    {.strategy = "private", .dtype = ij::f32, .count = 400'001, .rows = 2000, .width = 1, .distinct = 2000, .forced = false},
    {.strategy = "dominant", .dtype = ij::f32, .count = 100'001, .rows = 2000, .width = 3, .distinct = 3},
    {.strategy = "hot", .dtype = ij::f32, .count = 200'001, .rows = 1'000'000, .width = 1, .distinct = 5, .forced = false},
    {.strategy = "runs", .dtype = ij::f64, .count = 200'001, .rows = 1'000'000, .width = 1, .distinct = 1000, .sorted = true, .forced = false}};
// clang-format on

INSTANTIATE_TEST_SUITE_P(, Strategies, testing::ValuesIn(kJobs),
                         [](const auto& test) { return test.param.strategy; });

}  // namespace
