#include "compiler/ir/binding.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

/// The write's statement once its mask has been counted.
std::string counted(const Example& write, std::int64_t count, std::string& broken) {
  Pipeline pipeline = write.folded();
  Step step = take_steps(pipeline).back();
  Binding binding;
  binding.define(pipeline.counts[0].variable, count);
  step.bind(binding);
  for (const Requirement& each : step.requirements)
    broken += each.holds.is(0) ? each.message() : "";
  return write.show(simplify(step.statement));
}

TEST(Binding, LetsACountOfOneBroadcast) {
  const Example write("x[:] = y[m]", {"x:f32[3]", "y:f32[9]", "m:bool[9]"});
  std::string broken;
  EXPECT_EQ(counted(write, 3, broken), R"(
  for p0 < 3:
    t0: int64 = positions0[8*p0]
    t1: int64 = lookup(t0 < 9, clip)
    t2: uint32 = y[4*t1]
    x[4*p0] = t2
)");
  EXPECT_EQ(counted(write, 1, broken), R"(
  for p0 < 3:
    t0: int64 = positions0[0]
    t1: int64 = lookup(t0 < 9, clip)
    t2: uint32 = y[4*t1]
    x[4*p0] = t2
)");
  EXPECT_EQ(broken, "");
  counted(write, 2, broken);
  EXPECT_EQ(broken, "values of shape (2,) could not be broadcast to shape (3,)");
}

}  // namespace
}  // namespace indexjit
