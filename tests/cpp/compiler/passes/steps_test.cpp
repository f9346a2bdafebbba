#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Steps, SplitAStageByItsStoresAndReleaseScratchAfterItsLastUse) {
  const Example read("x[m] * y", {"x:f32[9]", "m:bool[9]", "y:f32[3]", "g:f32[3]"});
  Pipeline pipeline =
      fold_transformed(read.source, std::array{Transform{.arguments = 3, .wanted = {0, 2}}});
  EXPECT_EQ(read.show(pipeline), R"(
scratch positions0: int64 (count0,)
  for p0 < 9:
    t0: int64 = 1*p0
    t1: bool = m[1*p0]
    if t1: positions0[8*kept + 0] = t0
result gradient0: float32 (3,)
result gradient1: float32 (9,) of zeros
require max((count0 == 3), (count0 == 1))
  for p0 < 3:
    t0: int64 = positions0[8*(1 + (count0 == 1)*-1)*p0]
    t1: int64 = lookup(t0 < 9, clip)
    t2: float32 = x[4*t1]
    t3: float32 = y[4*p0]
    t5: float32 = g[4*p0]
    t6: float32 = t5 * t3
    t7: float32 = t5 * t2
    gradient0[4*p0] = t7
    gradient1[4*t1] += t6
)");
  const std::vector<std::string> names = buffer_names(pipeline, read.names);
  const std::vector<Step> steps = take_steps(pipeline);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ("\n" + print(steps[0].counter(), names), R"(
  for p0 < 9:
    t0: int64 = 1*p0
    t1: bool = m[1*p0]
    if t1: count
)");
  EXPECT_EQ("\n" + print(steps[2].statement, names), R"(
  for p0 < 3:
    t0: int64 = positions0[8*(1 + (count0 == 1)*-1)*p0]
    t1: int64 = lookup(t0 < 9, clip)
    t2: float32 = y[4*p0]
    t3: float32 = g[4*p0]
    t4: float32 = t3 * t2
    gradient1[4*t1] += t4
)");
  EXPECT_TRUE(std::ranges::all_of(steps, &Step::creates));
  EXPECT_THAT(steps[1].released, IsEmpty());
  EXPECT_THAT(steps[2].released, ElementsAre(steps[0].destination()));
}

TEST(Steps, ExposeTheInputsOfAWriteInPlace) {
  Pipeline pipeline =
      Example("x[i[j][:1]] = v", {"x:f32[9]", "i:i64[5]", "j:i64[2]", "v:f32[1]"}).folded();
  const Step step = take_steps(pipeline).back();
  EXPECT_FALSE(step.fresh || step.creates);
  EXPECT_THAT(step.exposed, testing::UnorderedElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace indexjit
