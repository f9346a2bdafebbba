#include "compiler/passes/pack.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(PackTables, CopiesStridedRowsOnceForAllLoads) {
  const Example dot("x.T[i] * x.T[j]", {"x:f32[16,100]", "i:i64[4000]", "j:i64[4000]"});
  EXPECT_EQ(dot.show(dot.folded()), R"(
result out: float32 (4000, 16)
checks: 2
  for p0 < 4000, p1 < 16:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 100, raise)
    t2: float32 = x[400*p1 + 4*t1]
    t3: int64 = j[8*p0]
    t4: int64 = lookup(t3 < 100, raise)
    t5: float32 = x[400*p1 + 4*t4]
    t6: float32 = t2 * t5
    out[64*p0 + 4*p1] = t6
)");
  EXPECT_EQ(dot.show(pack_tables(dot.folded())), R"(
scratch rows0: uint32 (100, 16)
  for p0 < 100, p1 < 16:
    t0: uint32 = x[4*p0 + 400*p1]
    rows0[64*p0 + 4*p1] = t0
result out: float32 (4000, 16)
checks: 2
  for p0 < 4000, p1 < 16:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 100, raise)
    t2: float32 = rows0[4*p1 + 64*t1]
    t3: int64 = j[8*p0]
    t4: int64 = lookup(t3 < 100, raise)
    t5: float32 = rows0[4*p1 + 64*t4]
    t6: float32 = t2 * t5
    out[64*p0 + 4*p1] = t6
)");
}

TEST(PackTables, WritesBackWhatAnUpdateHasChanged) {
  const Example write("x[i, 1::2] += v", {"x:f32[100,32]", "i:i64[4000]", "v:f32[4000,16]"});
  EXPECT_EQ(write.show(pack_tables(write.folded())), R"(
scratch rows0: uint32 (100, 16)
  for p0 < 100, p1 < 16:
    t0: uint32 = x[4 + 128*p0 + 8*p1]
    rows0[64*p0 + 4*p1] = t0
scratch rows1: uint32 (100, 16)
  for p0 < 100, p1 < 16:
    t0: uint32 = rows0[64*p0 + 4*p1]
    rows1[64*p0 + 4*p1] = t0
checks: 1
  for p0 < 4000, p1 < 16:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 100, raise)
    t3: float32 = v[64*p0 + 4*p1]
    rows1[4*p1 + 64*t1] += t3
  for p0 < 100, p1 < 16:
    t0: uint32 = rows1[64*p0 + 4*p1]
    t1: uint32 = rows0[64*p0 + 4*p1]
    t2: bool = t0 != t1
    if t2: x[4 + 128*p0 + 8*p1] = t0
)");
}

TEST(PackTables, LeavesWhatWouldGainNothing) {
  const std::vector<std::string> types{"x:f32[100,32]", "i:i64[4000]"};
  for (const char* text : {"x[i]", "x[i, ::-1]", "x[:, i]", "x[i[:99], ::2]", "x[i, ::2] = 1"}) {
    const Example plan(text, types);
    EXPECT_EQ(plan.show(pack_tables(plan.folded())), plan.show(plan.folded())) << text;
  }
  const Example rare("x[i, ::2]", {"x:f32[1000,32]", "i:i64[4000]"});
  EXPECT_EQ(rare.show(pack_tables(rare.folded())), rare.show(rare.folded()));
}

}  // namespace
}  // namespace indexjit
