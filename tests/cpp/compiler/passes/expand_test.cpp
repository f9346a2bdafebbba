#include "compiler/passes/expand.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Expand, ShiftsForAPowerOfTwoAndLeavesANegativeDivisor) {
  const Example read("i // 8 + i % -6", {"i:i64[5]"});
  EXPECT_EQ(read.show(read.statement()), R"(
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = 8
    t2: int64 = t0 // t1
    t3: int64 = i[8*p0]
    t4: int64 = -6
    t5: int64 = t3 % t4
    t6: int64 = t2 + t5
    out[8*p0] = t6
)");
  EXPECT_EQ(read.show(expand_operations(read.statement())), R"(
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = 8
    t2: int64 = t0 // t1
    t3: int64 = 3
    t4: int64 = t0 >> t3
    t5: int64 = i[8*p0]
    t6: int64 = -6
    t7: int64 = t5 % t6
    t8: int64 = t4 + t7
    out[8*p0] = t8
)");
}

TEST(Expand, MultipliesByTheReciprocalOfAnyOtherDivisor) {
  const Example read("i // 6", {"i:i64[5]"});
  EXPECT_EQ(read.show(expand_operations(read.statement())), R"(
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = 6
    t2: int64 = t0 // t1
    t3: int64 = 63
    t4: int64 = t0 >> t3
    t5: int64 = t0 ^ t4
    t6: uint64 = cast(t5)
    t7: uint64 = 12297829382473034411
    t8: uint64 = multiply_high(t6, t7)
    t9: int64 = cast(t8)
    t10: int64 = 2
    t11: int64 = t9 >> t10
    t12: int64 = t11 ^ t4
    out[8*p0] = t12
)");
}

}  // namespace
}  // namespace indexjit
