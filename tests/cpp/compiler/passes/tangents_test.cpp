#include "compiler/passes/tangents.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Tangents, OfAReadAreThatReadOfTheTangent) {
  const Example read("x[i]", {"x:f32[9]", "i:i64[5]", "t:f32[9]"});
  const Transform tangent{.kind = Transform::Kind::Tangent, .arguments = 2, .wanted = {0}};
  EXPECT_EQ(read.show(fold_transformed(read.source, {&tangent, 1})), R"(
result gradient1: float32 (5,)
  for p0 < 5:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 9, raise)
    t3: float32 = t[4*t1]
    gradient1[4*p0] = t3
)");
}

}  // namespace
}  // namespace indexjit
