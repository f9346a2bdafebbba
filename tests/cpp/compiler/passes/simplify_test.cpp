#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Simplify, DropsUnitAxesJoinsTheOthersAndMovesWords) {
  const Example read("x[i]", {"x:f32[9,1,2,3]", "i:i64[5]"});
  EXPECT_EQ(read.show(read.statement()), R"(
  for p0 < 5, p1 < 1, p2 < 2, p3 < 3:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t2: float32 = x[12*p2 + 4*p3 + 24*t1]
    out[24*p0 + 24*p1 + 12*p2 + 4*p3] = t2
)");
  EXPECT_EQ(read.show(simplify(read.statement())), R"(
  for p0 < 5, p1 < 6:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t2: uint32 = x[4*p1 + 24*t1]
    out[24*p0 + 4*p1] = t2
)");
}

TEST(Simplify, MergesEqualLookupsAndWalksTheDestinationInOrder) {
  const Example write("x.T[i] += y[i]", {"x:f32[3,9]", "i:i64[5]", "y:f32[9,3]"});
  EXPECT_EQ(write.show(write.statement()), R"(
  for p0 < 5, p1 < 3:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t2: bool = 1
    t3: int64 = i[8*p0]
    t4: int64 = lookup(t3 < 9, raise)
    t5: float32 = y[4*p1 + 12*t4]
    x[36*p1 + 4*t1] += t5
)");
  EXPECT_EQ(write.show(simplify(write.statement())), R"(
  for p0 < 3, p1 < 5:
    t0: int64 = i[8*p1]
    t1: int64 = lookup(t0 < 9, raise)
    t2: float32 = y[4*p0 + 12*t1]
    x[36*p0 + 4*t1] += t2
)");
}

}  // namespace
}  // namespace indexjit
