#include "compiler/passes/batch.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

Pipeline batched(const Example& plan, const std::vector<int>& wanted) {
  const Transform batch{.kind = Transform::Kind::Batch,
                        .arguments = static_cast<int>(plan.names.size()),
                        .wanted = wanted};
  return fold_transformed(plan.source, {&batch, 1});
}

TEST(Batch, GivesTheStageAFirstAxis) {
  const Example read("x[i]", {"x:f32[9,4]", "i:i64[2,5]"});
  EXPECT_EQ(read.show(batched(read, {1})), R"(
result out: float32 (2, 5, 4)
checks: 1
  for p0 < 2, p1 < 5, p2 < 4:
    t0: int64 = i[40*p0 + 8*p1]
    t1: int64 = lookup(t0 < 9, raise)
    t2: float32 = x[4*p2 + 16*t1]
    out[80*p0 + 16*p1 + 4*p2] = t2
)");
}

TEST(Batch, RunsWhatItsMembersShareOnce) {
  const Example read("x[m] * s", {"x:f32[9]", "m:bool[9]", "s:f32[2]"});
  const Pipeline pipeline = batched(read, {2});
  ASSERT_EQ(pipeline.stages.size(), 2);
  EXPECT_EQ(to_text(pipeline.stages[0].extents), "(9,)");
  EXPECT_EQ(to_text(pipeline.stages[1].extents), "(2, count0)");
}

TEST(Batch, RefusesMasksAndOffsetsThatDifferBetweenMembers) {
  EXPECT_THROW(batched(Example("x[m]", {"x:f32[9]", "m:bool[2,9]"}), {1}), Unbatchable);
  EXPECT_THROW(batched(Example("sum(x, by=segments(p))", {"x:f32[9]", "p:i64[2,3]"}), {1}),
               Unbatchable);
}

}  // namespace
}  // namespace indexjit
