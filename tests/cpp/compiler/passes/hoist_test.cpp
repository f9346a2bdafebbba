#include "compiler/passes/hoist.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(HoistIndices, JoinsTheIndicesThatAllRowsShare) {
  const Example write("x[:, i, j] += v",
                      {"x:f32[50,30,8]", "i:i64[900]", "j:i32[900]", "v:f32[50,900]"});
  EXPECT_EQ(write.show(write.folded()), R"(
checks: 2
  for p0 < 50, p1 < 900:
    t0: int64 = i[8*p1]
    t1: int64 = lookup(t0 < 30, raise)
    t2: int32 = j[4*p1]
    t3: int64 = lookup(t2 < 8, raise)
    t5: float32 = v[3600*p0 + 4*p1]
    x[960*p0 + 32*t1 + 4*t3] += t5
)");
  EXPECT_EQ(write.show(hoist_indices(write.folded())), R"(
scratch indices0: int32 (1, 900)
checks: 2
  for p0 < 1, p1 < 900:
    t0: int64 = i[8*p1]
    t1: int64 = lookup(t0 < 30, raise)
    t2: int32 = j[4*p1]
    t3: int64 = lookup(t2 < 8, raise)
    t6: int64 = 8*t1 + 1*t3
    t7: int32 = cast(t6)
    indices0[4*p1] = t7
  for p0 < 50, p1 < 900:
    t0: int32 = indices0[4*p1]
    t1: int64 = cast(t0)
    t2: int64 = lookup(t1 < 240, always in bounds)
    t8: float32 = v[3600*p0 + 4*p1]
    x[960*p0 + 4*t2] += t8
)");
}

TEST(HoistIndices, LeavesWhatWouldGainNothing) {
  const std::vector<std::string> types{"x:f32[50,30,8]", "i:i64[900]", "j:i64[900]"};
  for (const char* text : {"x[i, j]", "x[:4, i, j]", "x[:, i[:20], j[:20]]", "x[:, i, 0] + j",
                           "x[:, i[:, None], j]", "x[:, i, j] + x[:, j, i]"}) {
    const Example read(text, types);
    EXPECT_EQ(read.show(hoist_indices(read.folded())), read.show(read.folded())) << text;
  }
  const Example fills("x[:, i, j]", types, {.mode = Mode::Fill});
  EXPECT_EQ(fills.show(hoist_indices(fills.folded())), fills.show(fills.folded()));
}

}  // namespace
}  // namespace indexjit
