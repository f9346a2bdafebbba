#include "compiler/passes/expand.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Expand, ShiftsAndMasksForAPowerOfTwoAlone) {
  const Example read("i // 8 + i % 6", {"i:i64[5]"});
  EXPECT_EQ(read.show(read.statement()), R"(
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = 8
    t2: int64 = t0 // t1
    t3: int64 = i[8*p0]
    t4: int64 = 6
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
    t6: int64 = 6
    t7: int64 = t5 % t6
    t8: int64 = t4 + t7
    out[8*p0] = t8
)");
}

}  // namespace
}  // namespace indexjit
