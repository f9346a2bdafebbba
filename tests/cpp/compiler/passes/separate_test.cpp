#include "compiler/passes/separate.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Separate, EvaluatesTheValuesFirstAndTakesTheChecksAlong) {
  const Example write("x[i] = x[:5] * 2", {"x:f32[900]", "i:i64[5]"});
  EXPECT_EQ(write.show(write.folded()), R"(
checks: 1
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 900, raise)
    t3: float32 = x[4*p0]
    t4: float32 = 2
    t5: float32 = t3 * t4
    x[4*t1] = t5
)");
  EXPECT_EQ(write.show(separate(write.folded(), std::array{0})), R"(
scratch values0: float32 (5,)
checks: 1
  for p0 < 5:
    t3: float32 = x[4*p0]
    t4: float32 = 2
    t5: float32 = t3 * t4
    values0[4*p0] = t5
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 900, raise)
    t5: float32 = values0[4*p0]
    x[4*t1] = t5
)");
}

TEST(Separate, CopiesOnlyThePartOfAnIndexThatIsUsed) {
  const Example write("x[x[:2, 0]] = v", {"x:i64[900,3]", "v:i64[3]"});
  EXPECT_EQ(write.show(separate(write.folded(), std::array{0})), R"(
scratch values0: int64 (2, 1)
checks: 1
  for p0 < 2, p1 < 1:
    t0: int64 = x[24*p0]
    values0[8*p0] = t0
  for p0 < 2, p1 < 3:
    t0: int64 = values0[8*p0]
    t1: int64 = lookup(t0 < 900, raise)
    t3: int64 = v[8*p1]
    x[8*p1 + 24*t1] = t3
)");
}

}  // namespace
}  // namespace indexjit
