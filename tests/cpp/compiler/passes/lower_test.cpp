#include "compiler/passes/lower.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

using cpu::Strategy;

Lowered lowered(const char* text, const std::vector<std::string>& types,
                Preferences preferences = {}) {
  return lower_for_cpu(simplify(Example(text, types).statement()), preferences);
}

TEST(Specialise, BakesARoundWidthAndPrefetchesALargeTable) {
  const Program program = lowered("x[i]", {"x:f32[900000,16]", "i:i64[500]"}).program;
  EXPECT_TRUE(program.has_row && program.statement.extents.back().is(16));
  EXPECT_TRUE(program.fetches_by(Fetch::Type::Rows));
  EXPECT_FALSE(
      lowered("x[i]", {"x:f32[90,16]", "i:i64[500]"}).program.fetches_by(Fetch::Type::Rows));
}

TEST(Specialise, ListsTheStrategiesThatAreRight) {
  const auto strategies = [](const std::string& dtype, bool ordered) {
    return lowered("x[i] += v", {"x:" + dtype + "[90]", "i:i64[500]", "v:" + dtype + "[500]"},
                   {.ordered = ordered})
        .facts.strategies.value();
  };
  const std::int64_t in_order = bit(Strategy::Direct) | bit(Strategy::Owned) |
                                bit(Strategy::Clustered) | bit(Strategy::Partitioned);
  const std::int64_t reordering =
      bit(Strategy::Private) | bit(Strategy::Dominant) | bit(Strategy::Hot) | bit(Strategy::Runs);
  EXPECT_EQ(strategies("f32", true), in_order);
  EXPECT_EQ(strategies("f32", false), in_order | reordering);
  EXPECT_EQ(strategies("i32", true), in_order | reordering);
  EXPECT_EQ(strategies("f16", true), bit(Strategy::Partitioned) | bit(Strategy::Grouped) |
                                         bit(Strategy::Widened) | bit(Strategy::Carried));
}

TEST(Lower, LeavesSizesAndBoundsOutOfTheSignature) {
  const Lowered one = lowered("x[3:][i]", {"x:f32[90,100]", "i:i64[50]"});
  const Lowered other = lowered("x[7:][i]", {"x:f32[80,101]", "i:i64[60]"});
  EXPECT_EQ(signature(one.program), signature(other.program));
  EXPECT_THAT(one.arguments, testing::IsSupersetOf({Int(50), Int(100), Int(87), Int(1200)}));
  EXPECT_NE(signature(one.program),
            signature(lowered("x[3:][i]", {"x:f32[90,100]", "i:i32[50]"}).program));
}

}  // namespace
}  // namespace indexjit
