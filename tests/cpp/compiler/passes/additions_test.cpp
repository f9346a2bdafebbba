#include "compiler/passes/fuse.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

using testing::HasSubstr;

/// For the first argument. The last type is the upstream's.
Pipeline gradient(const Example& plan) {
  const auto arguments = static_cast<int>(plan.names.size()) - 1;
  return fold_transformed(plan.source,
                          std::array{Transform{.arguments = arguments, .wanted = {0}}});
}

TEST(MergeAdditions, SetsWhatWouldBeAddedToZeros) {
  const Example read("sum(v, where=m)", {"v:f32[50000]", "m:bool[50000]", "g:f32[]"});
  EXPECT_THAT(read.show(gradient(read)), HasSubstr(" of zeros"));
  EXPECT_EQ(read.show(merge_additions(gradient(read))), R"(
result gradient0: float32 (50000,)
  for p0 < 50000:
    t0: bool = m[1*p0]
    t1: float32 = g[0]
    t2: float32 = 0
    t3: float32 = t2 + t1
    t4: bool = 0
    t5: bool = t0 or, if void, t4
    t6: float32 = t3 if t5 else t2
    gradient0[4*p0] = t6
)");
}

TEST(MergeAdditions, MovesAnEarlierShareToTheLast) {
  const Example read("v * sum(v)", {"v:f32[50000]", "g:f32[50000]"});
  EXPECT_EQ(read.show(merge_additions(gradient(read))), R"(
scratch totals0: float32 ()
  once:
    t0: float32 = 0
    totals0[0] = t0
  for p0 < 50000:
    t0: float32 = v[4*p0]
    totals0[0] += t0
scratch gradient0: float32 () of zeros
  for p0 < 50000:
    t0: float32 = v[4*p0]
    t3: float32 = g[4*p0]
    t5: float32 = t3 * t0
    gradient0[0] += t5
result gradient1: float32 (50000,)
  for p0 < 50000:
    t0: float32 = gradient0[0]
    t1: float32 = totals0[0]
    t2: float32 = g[4*p0]
    t3: float32 = t2 * t1
    t4: float32 = t3 + t0
    gradient1[4*p0] = t4
)");
}

TEST(MergeAdditions, LeavesSmallJobsScattersAndSumsAlone) {
  for (const Example& read :
       {Example("v * sum(v)", {"v:f32[500]", "g:f32[500]"}),
        Example("v[i]", {"v:f32[50000]", "i:i64[50000]", "g:f32[50000]"}),
        Example("v + w", {"v:f32[50000]", "w:f32[2,50000]", "g:f32[2,50000]"})}) {
    EXPECT_EQ(read.show(merge_additions(gradient(read))), read.show(gradient(read)));
  }
}

}  // namespace
}  // namespace indexjit
