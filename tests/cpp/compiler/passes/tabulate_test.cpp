#include "compiler/passes/tabulate.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(TabulateFunctions, WorksOutAFunctionForEachEntry) {
  const Example read("x[i] / d[i]", {"x:f32[100]", "i:i64[40000]", "d:f32[100]"});
  EXPECT_EQ(read.show(read.folded()), R"(
result out: float32 (40000,)
checks: 2
  for p0 < 40000:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 100, raise)
    t2: float32 = x[4*t1]
    t3: int64 = i[8*p0]
    t4: int64 = lookup(t3 < 100, raise)
    t5: float32 = d[4*t4]
    t6: float32 = t2 / t5
    out[4*p0] = t6
)");
  EXPECT_EQ(read.show(tabulate_functions(read.folded())), R"(
scratch table0: float32 (100,)
  for p0 < 100:
    t0: float32 = x[4*p0]
    t1: float32 = d[4*p0]
    t2: float32 = t0 / t1
    table0[4*p0] = t2
result out: float32 (40000,)
checks: 2
  for p0 < 40000:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 100, raise)
    t3: int64 = i[8*p0]
    t4: int64 = lookup(t3 < 100, raise)
    t6: float32 = table0[4*t1]
    out[4*p0] = t6
)");
}

TEST(TabulateFunctions, PicksColumnsOnceAndChecksThemApart) {
  const Example read("x[i][:, c]", {"x:f32[100,32]", "i:i64[4000]", "c:i64[10]"});
  const Pipeline pipeline = tabulate_functions(read.folded());
  EXPECT_EQ(read.show(pipeline), R"(
scratch table0: float32 (100, 10)
  for p0 < 100, p1 < 10:
    t0: int64 = c[8*p1]
    t1: int64 = lookup(t0 < 32, clip)
    t2: float32 = x[128*p0 + 4*t1]
    table0[40*p0 + 4*p1] = t2
result out: float32 (4000, 10)
checks: 2
  for p0 < 4000, p1 < 10:
    t2: int64 = i[8*p0]
    t3: int64 = lookup(t2 < 100, raise)
    t4: float32 = table0[4*p1 + 40*t3]
    out[40*p0 + 4*p1] = t4
)");
  EXPECT_TRUE(pipeline.stages[1].checks[0].covered);
  EXPECT_FALSE(pipeline.stages[1].checks[1].within);
}

TEST(TabulateFunctions, LeavesWhatWouldGainNothingOrMightFail) {
  const std::vector<std::string> types{"x:i64[100,100]", "i:i64[40000]"};
  for (const char* text : {"x[i] + 1", "exp(x[i[:200]])", "exp(x[i, 0] + i)", "exp(x[i, i // 2])",
                           "99 // x[i]", "x[0][x[i, 0]]"}) {
    const Example read(text, types);
    EXPECT_EQ(read.show(tabulate_functions(read.folded())), read.show(read.folded())) << text;
  }
}

}  // namespace
}  // namespace indexjit
