#include "compiler/passes/prune.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Prune, DropsTheStagesThatNoResultNeeds) {
  const Example read("x + 1", {"x:f32[4]"});
  Pipeline pipeline = read.folded();
  const int unused =
      pipeline.add({.type = dense(f32, {4}), .use = Buffer::Use::Scratch, .purpose = "unused"});
  pipeline.stages.insert(pipeline.stages.begin(), copy_stage(pipeline, 0, unused));
  pipeline.stages[0].requirements.push_back(
      {.holds = Int::variable(0, "fits"), .kind = ErrorKind::Value});
  EXPECT_EQ(read.show(pipeline), R"(
scratch unused0: float32 (4,)
require fits
  for p0 < 4:
    t0: float32 = x[4*p0]
    unused0[4*p0] = t0
result out: float32 (4,)
  for p0 < 4:
    t0: float32 = x[4*p0]
    t1: float32 = 1
    t2: float32 = t0 + t1
    out[4*p0] = t2
)");
  EXPECT_EQ(read.show(drop_dead_stores(pipeline)), R"(
result out: float32 (4,)
require fits
  for p0 < 4:
    t0: float32 = x[4*p0]
    t1: float32 = 1
    t2: float32 = t0 + t1
    out[4*p0] = t2
)");
}

}  // namespace
}  // namespace indexjit
