#include "compiler/passes/differentiate.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

Pipeline backward(const Example& plan, int arguments, const std::vector<int>& wanted) {
  return fold_transformed(plan.source,
                          std::array{Transform{.arguments = arguments, .wanted = wanted}});
}

TEST(Differentiate, GivesOneStageAStoreForEachGradient) {
  const Example read("w[:, None] * h[i]", {"w:f32[5]", "h:f32[9,4]", "i:i64[5]", "g:f32[5,4]"});
  EXPECT_EQ(read.show(backward(read, 3, {0, 1})), R"(
result gradient0: float32 (9, 4) of zeros
result gradient1: float32 (5,) of zeros
  for p0 < 5, p1 < 4:
    t0: float32 = w[4*p0]
    t1: int64 = i[8*p0]
    t2: int64 = lookup(t1 < 9, raise)
    t3: float32 = h[4*p1 + 16*t2]
    t5: float32 = g[16*p0 + 4*p1]
    t6: float32 = t5 * t3
    t7: float32 = t5 * t0
    gradient0[4*p1 + 16*t2] += t7
    gradient1[4*p0] += t6
)");
}

TEST(Differentiate, KeepsTheChecksOnlyIfAsked) {
  Example read("x[i][:2]", {"x:f32[9]", "i:i64[5]", "g:f32[2]"});
  EXPECT_THAT(backward(read, 2, {0}).stages[0].checks, testing::IsEmpty());
  read.source.checks_again = true;
  const std::vector<Check> checks = backward(read, 2, {0}).stages[0].checks;
  ASSERT_EQ(checks.size(), 1);
  EXPECT_EQ(to_text(checks[0].statement.extents), "(5,)");
  EXPECT_FALSE(checks[0].covered);
}

TEST(Differentiate, ListsAMasksPositionsAgain) {
  const Example read("w[:, None] * h[m]", {"w:f32[3]", "h:f32[9,16]", "m:bool[9]", "g:f32[3,16]"});
  EXPECT_EQ(read.show(backward(read, 3, {0, 1})), R"(
scratch positions0: int64 (count0,)
  for p0 < 9:
    t0: int64 = 1*p0
    t1: bool = m[1*p0]
    if t1: positions0[8*kept + 0] = t0
result gradient0: float32 (9, 16) of zeros
result gradient1: float32 (3,) of zeros
require max((3 == count0), (count0 == 1))
  for p0 < 3, p1 < 16:
    t0: float32 = w[4*p0]
    t1: int64 = positions0[8*(1 + (count0 == 1)*-1)*p0]
    t2: int64 = lookup(t1 < 9, clip)
    t3: float32 = h[4*p1 + 64*t2]
    t5: float32 = g[64*p0 + 4*p1]
    t6: float32 = t5 * t3
    t7: float32 = t5 * t0
    gradient0[4*p1 + 64*t2] += t7
    gradient1[4*p0] += t6
)");
}

TEST(Differentiate, SkipsWhatTheForwardPassSkipped) {
  const Example write("y[d] += h / s[d]",
                      {"y:f32[2]", "d:i64[3]", "h:f32[3]", "s:f32[2]", "g:f32[2]"},
                      {.mode = Mode::Fill});
  const Pipeline pipeline = backward(write, 4, {0, 2});
  EXPECT_EQ(pipeline.results[0], 4) << "the destination's gradient is the upstream itself";
  EXPECT_EQ(write.show(pipeline), R"(
result gradient0: float32 (3,) of zeros
  for p0 < 3:
    t0: int64 = d[8*p0]
    t1: int64 = lookup(t0 < 2, fill)
    t2: bool = 1
    t3: bool = t2 unless void t1
    t5: float32 = s[4*t1]
    t6: float32 = t5 unless void t1
    t7: float32 = 0
    t8: float32 = t6 or, if void, t7
    t10: float32 = g[4*t1]
    t11: float32 = t10 / t8
    if t3: gradient0[4*p0] += t11
)");
}

TEST(Differentiate, GivesASetsGradientToTheLastWriter) {
  const Example write("x[i] = v", {"x:f32[9]", "i:i64[5]", "v:f32[5]", "g:f32[9]"});
  EXPECT_EQ(write.show(backward(write, 3, {0, 2})), R"(
scratch writers0: int32 (9,)
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: int64 = 1*p0
    t4: int32 = cast(t3)
    writers0[4*t1] = t4
result gradient0: float32 (9,)
  for p0 < 9:
    t0: float32 = g[4*p0]
    gradient0[4*p0] = t0
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: float32 = 0
    gradient0[4*t1] = t3
result gradient1: float32 (5,) of zeros
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: float32 = g[4*t1]
    t4: int32 = writers0[4*t1]
    t5: int64 = 1*p0
    t6: int32 = cast(t5)
    t7: bool = t4 == t6
    if t7: gradient1[4*p0] += t3
)");
}

TEST(Differentiate, MovesOffsetsBetweenLayouts) {
  Example read("x[i]", {"x:f64[9,4]", "i:i64[5]", "g:f64[5,4]"});
  read.source.operands[0].strides = {8, 72};
  read.source.operands[2].strides = {0, 0};
  EXPECT_EQ(read.show(backward(read, 2, {0})), R"(
result gradient0: float64 (9, 4) of zeros
  for p0 < 5, p1 < 4:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: float64 = g[0]
    gradient0[8*p1 + 32*t1] += t3
)");
}

TEST(Differentiate, TakesItsOwnResult) {
  const Example read("x[i]", {"x:f32[9]", "i:i64[5]", "g:f32[5]", "gg:f32[9]"});
  const std::array twice{Transform{.arguments = 2, .wanted = {0}},
                         Transform{.arguments = 3, .wanted = {2}}};
  EXPECT_EQ(read.show(fold_transformed(read.source, twice)), R"(
result gradient1: float32 (5,)
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: float32 = gg[4*t1]
    gradient1[4*p0] = t3
)");
}

}  // namespace
}  // namespace indexjit
