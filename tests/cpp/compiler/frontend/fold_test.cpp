#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Fold, ComposesAChainIntoOneStage) {
  const Example read("x[i][:, 1:3]", {"x:f32[9,4]", "i:i64[5]"});
  EXPECT_EQ(read.show(read.folded()), R"(
result out: float32 (5, 2)
checks: 1
  for p0 < 5, p1 < 2:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t2: float32 = x[4 + 4*p1 + 16*t1]
    out[8*p0 + 4*p1] = t2
)");
}

TEST(Fold, ListsAMasksPositionsInAStageOfItsOwn) {
  const Example write("x[m] += v", {"x:f32[9]", "m:bool[9]", "v:f32[3]"});
  EXPECT_EQ(write.show(write.folded()), R"(
scratch positions0: int64 (count0,)
  for p0 < 9:
    t0: int64 = 1*p0
    t1: bool = m[1*p0]
    if t1: positions0[8*kept + 0] = t0
require (3 == count0)
  for p0 < count0:
    t0: int64 = positions0[8*p0]
    t1: int64 = lookup(t0 < 9, clip)
    t3: float32 = v[4*p0]
    x[4*t1] += t3
)");
}

TEST(Fold, CompactsForALastMask) {
  const Example read("x[m]", {"x:f32[9]", "m:bool[9]"});
  EXPECT_EQ(read.show(read.folded()), R"(
result out: float32 (count0,)
  for p0 < 9:
    t0: float32 = x[4*p0]
    t1: bool = m[1*p0]
    if t1: out[4*kept + 0] = t0
)");
}

TEST(Fold, CopiesBeforeAWriteToACopy) {
  Example write("x[i] = 7", {"x:i32[9]", "i:i64[5]"});
  write.source.copy = true;
  EXPECT_EQ(write.show(write.folded()), R"(
result out: int32 (9,)
  for p0 < 9:
    t0: int32 = x[4*p0]
    out[4*p0] = t0
checks: 1
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: int32 = 7
    out[4*t1] = t3
)");
}

TEST(Fold, ZeroesTheOutOfAGradient) {
  Example write("x[1:] += g", {"x:f32[4]", "g:f32[3]"});
  write.source.verb = Verb::Grad;
  write.source.out = dense(f32, {4});
  EXPECT_EQ(write.show(write.folded()), R"(
  for p0 < 4:
    t0: float32 = 0
    out[4*p0] = t0
  for p0 < 3:
    t1: float32 = g[4*p0]
    out[4 + 4*p0] += t1
)");
}

}  // namespace
}  // namespace indexjit
