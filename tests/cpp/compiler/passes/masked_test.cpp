#include "compiler/passes/masked.h"

#include "compiler/passes/truths.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

const std::vector<std::string>& types() {
  static const std::vector<std::string> all{"x:f32[9000]", "m:bool[9000]", "y:f32[9000]"};
  return all;
}

TEST(KeepMaskedValues, KeepsAProductInPlaceOfPositions) {
  const Example read("sqrt(x[m] * y[m])", types());
  EXPECT_EQ(read.show(keep_masked_values(read.folded())), R"(
scratch chosen0: float32 (count0,)
  for p0 < 9000:
    t1: bool = m[1*p0]
    t2: float32 = x[4*p0]
    t3: float32 = y[4*p0]
    t4: float32 = t2 * t3
    if t1: chosen0[4*kept + 0] = t4
result out: float32 (count0,)
  for p0 < count0:
    t6: float32 = chosen0[4*p0]
    t7: float32 = sqrt(t6)
    out[4*p0] = t7
)");
}

TEST(DropMaskedLists, MakesTheMaskAWritesCondition) {
  const Example write("x[m] += y[m]", types());
  EXPECT_EQ(write.show(drop_masked_lists(write.folded())), R"(
  for p0 < 9000:
    t1: bool = m[1*p0]
    t2: float32 = y[4*p0]
    if t1: x[4*p0] += t2
)");
}

TEST(DropMaskedLists, LeavesPositionsThatLeadElsewhere) {
  for (const char* text : {"x[m] = y[m][::-1]", "x[m] + y[m][::-1]", "x[::-1][m] + y[m]"}) {
    const Example example(text, types());
    EXPECT_EQ(example.show(drop_masked_lists(example.folded())), example.show(example.folded()))
        << text;
  }
}

TEST(StoreTruths, GathersAMaskOnce) {
  const Example read("x[alive[i]]", {"x:f32[9000]", "alive:bool[50]", "i:i32[9000]"});
  EXPECT_EQ(read.show(store_truths(read.folded())), R"(
scratch truths0: bool (9000,)
checks: 1
  for p0 < 9000:
    t0: int32 = i[4*p0]
    t1: int64 = lookup(t0 < 50, raise)
    t2: bool = alive[1*t1]
    t3: bool = 0
    t4: bool = t2 or, if void, t3
    truths0[1*p0] = t4
result out: float32 (count0,)
  for p0 < 9000:
    t0: float32 = x[4*p0]
    t4: bool = truths0[1*p0]
    if t4: out[4*kept + 0] = t0
)");
}

}  // namespace
}  // namespace indexjit
