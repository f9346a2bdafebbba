#include "compiler/passes/lower.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

Program program_of(const char* text, const std::vector<std::string>& types) {
  return lower_for_cpu(simplify(Example(text, types).statement()), {}).program;
}

TEST(Fetches, FollowIndicesThatGoOnInTheNextPass) {
  const Program rows =
      program_of("x[k] * q", {"x:f32[900000,16]", "k:i64[500,4]", "q:f32[500,1,16]"});
  EXPECT_TRUE(rows.fetches_by(Fetch::Type::Rows));
  EXPECT_EQ(rows.runs_on, axis_bit(1));
  EXPECT_EQ(rows.short_axes, 0);
}

TEST(Fetches, LookIntoALaterPassOfAnyOtherShortAxis) {
  const Program sliced = program_of("x[k[:, :4]]", {"x:f32[900000,16]", "k:i64[500,6]"});
  EXPECT_EQ(sliced.runs_on, 0);
  EXPECT_EQ(sliced.short_axes, axis_bit(1));
  // These indices go on, but into another table.
  const Program batched =
      program_of("x[b, k]", {"x:f32[5000,128,16]", "b:i64[5000,1]", "k:i64[5000,4]"});
  EXPECT_TRUE(batched.fetches_by(Fetch::Type::Rows));
  EXPECT_EQ(batched.runs_on, 0);
  EXPECT_EQ(batched.short_axes, axis_bit(1));
}

TEST(Fetches, LeaveTheSameColumnsOfEachRowToTheHardware) {
  EXPECT_FALSE(program_of("x[:, i] += 1", {"x:f32[9000,1000]", "i:i64[8]"})
                   .fetches_by(Fetch::Type::Elements));
}

TEST(Fetches, StayWithinALongAxis) {
  const Program program = program_of("x[k[:, :4000]]", {"x:f32[900000,16]", "k:i64[5,6000]"});
  EXPECT_TRUE(program.fetches_by(Fetch::Type::Rows));
  EXPECT_EQ(program.runs_on | program.short_axes, 0);
}

TEST(Fetches, TakeAllThatLiesCloseBehindOneLookup) {
  const auto stacks = [](const std::string& table) {
    return program_of("x[i, :, :4]", {table, "i:i64[500]"}).fetches_by(Fetch::Type::Stacks);
  };
  EXPECT_TRUE(stacks("x:f32[90000,3,6]"));
  EXPECT_FALSE(stacks("x:f32[90000,3,200]"));
  EXPECT_FALSE(stacks("x:f32[90,3,6]"));
}

}  // namespace
}  // namespace indexjit
