#include "indexjit/export.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "compiler/export/argument_type.h"

namespace indexjit::exported {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ArgumentType, AcceptsAnySpacingCaseAndATrailingComma) {
  for (const char* given : {"x:f32[rows,1000]", " x : Float32 [ rows , 1_000 , ]\r\n",
                            "\uFEFFx:\u00A0F32[rows,\t1000]"}) {
    const ArgumentType type = parse_argument_type(given);
    EXPECT_EQ(type.name, "x");
    EXPECT_EQ(type.dtype, f32);
    EXPECT_THAT(type.extents, ElementsAre(Extent("rows"), Extent(1000)));
  }
}

TEST(ArgumentType, TellsAScalarFromAnArrayWithNoAxes) {
  EXPECT_TRUE(parse_argument_type("k:i64").scalar);
  EXPECT_FALSE(parse_argument_type("k:i64[]").scalar);
}

TEST(ArgumentType, TakesAnOrder) {
  EXPECT_TRUE(parse_argument_type("x:f32[2,n]:F").fortran);
  EXPECT_TRUE(parse_argument_type("x:f32[2,n] : f ").fortran);
  EXPECT_FALSE(parse_argument_type("x:f32[2,n]:C").fortran);
  EXPECT_FALSE(parse_argument_type("x:f32[2,F]").fortran);
}

TEST(ArgumentType, NamesTheMistake) {
  for (const auto& [given, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "expected a name"},
           {"x", "expected ':'"},
           {"x:[3]", "expected a dtype"},
           {"x:f8[3]", "unknown dtype 'f8'"},
           {"x:f32[3", "expected ',' or ']'"},
           {"x:f32[3;4]", "expected ',' or ']'"},
           {"x:f32[-1]", "expected an extent"},
           {"x:f32[\u22121]", "not a whole number"},
           {"x:f32[3,,4]", "expected an extent"},
           {"x:f32[3x4]", "not a whole number"},
           {"x:f32[50,000]", "commas separate axes"},
           {"x:f32[9223372036854775808]", "below 2**63"},
           {"x:f32[3]:K", "expected the order C or F"},
           {"k:i64:F", "unexpected ':F'"},
           {"x:f32[3] i:i64", "unexpected 'i:i64'"}}) {
    EXPECT_THAT([text = given] { parse_argument_type(text); },
                ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(ExportPlan, WritesAHeaderAndALibraryWithThePlansOptions) {
  const std::filesystem::path folder =
      testing::TempDir() + "indexjit_export_" + std::to_string(getpid());
  const std::vector<std::string> types{"x:u8[n]", "i:i64[k]"};
  EXPECT_THROW(
      export_plan("x[i]", "take", types, folder, {.plan = {.mode = Mode::Fill, .fill_value = 256}}),
      Error);
  export_plan("x[i]", "take", types, folder, {.plan = {.mode = Mode::Fill, .fill_value = 255}});
  EXPECT_GT(std::filesystem::file_size(folder / "take.h"), 0U);
  EXPECT_GT(std::filesystem::file_size(folder / "libtake.a"), 0U);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace indexjit::exported
