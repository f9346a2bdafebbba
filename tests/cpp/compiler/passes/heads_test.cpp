#include "compiler/passes/heads.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Heads, BecomeOneRowWhoseWeightsAreLookedUp) {
  const Example write("y[d] += a[:, :, None] * v",
                      {"y:f32[9,4,16]", "d:i64[50]", "a:f32[50,4]", "v:f32[50,4,16]"});
  const std::optional<Statement> joined = join_heads(simplify(write.statement()));
  EXPECT_EQ(write.show(joined.value_or(Statement{})), R"(
  for p0 < 50, p1 < 64:
    t0: int64 = 1*p1
    t1: int64 = 16
    t2: int64 = t0 // t1
    t3: int64 = lookup(t2 < 4, always in bounds)
    t4: int64 = d[8*p0]
    t5: int64 = lookup(t4 < 9, raise)
    t6: float32 = a[16*p0 + 4*t3]
    t7: float32 = v[256*p0 + 4*p1]
    t8: float32 = t6 * t7
    y[4*p1 + 256*t5] += t8
)");
}

TEST(Heads, StayApartWhereAllShareARow) {
  const Example write("y[d] += a[:, :, None] * v[:, None]",
                      {"y:f32[9,4,16]", "d:i64[50]", "a:f32[50,4]", "v:f32[50,16]"});
  EXPECT_FALSE(join_heads(simplify(write.statement())));
}

}  // namespace
}  // namespace indexjit
