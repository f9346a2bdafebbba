#include "compiler/passes/column_totals.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(TotalByColumns, SumsRowsAndThenTheirColumns) {
  const Example read("sum(x[i])", {"x:f32[50,4]", "i:i64[9000]"});
  EXPECT_EQ(read.show(total_by_columns(read.folded())), R"(
result out: float32 ()
  once:
    t0: float32 = 0
    out[0] = t0
scratch columns0: float32 (1, 4)
  for p0 < 1, p1 < 4:
    t0: float32 = -0
    columns0[4*p1] = t0
checks: 1
  for p0 < 9000, p1 < 4:
    t1: int64 = i[8*p0]
    t2: int64 = lookup(t1 < 50, raise)
    t3: float32 = x[4*p1 + 16*t2]
    columns0[4*p1] += t3
  for p0 < 1, p1 < 4:
    t0: float32 = columns0[4*p1]
    out[4*p0] += t0
)");
}

TEST(TotalByColumns, LeavesWhatWouldGainNothing) {
  for (const char* text : {"sum(x[i], axis=0)", "sum(x[i], axis=1)", "sum(x[i[:99]])"}) {
    const Example read(text, {"x:f32[50,4]", "i:i64[9000]"});
    EXPECT_EQ(read.show(total_by_columns(read.folded())), read.show(read.folded())) << text;
  }
}

}  // namespace
}  // namespace indexjit
