#include "compiler/passes/finish.h"

#include "compiler/passes/fuse.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

using testing::HasSubstr;

std::string finished(const char* text, const char* values = "v:f32[500,8]", bool ordered = false) {
  const Example read(text, {values, "p:i32[41]"});
  return read.show(finish_in_segments(fuse(read.folded(), ordered), {.ordered = ordered}));
}

TEST(FinishInSegments, DividesAMeanAsItIsStored) {
  const std::string mean = finished("mean(v, by=segments(p))");
  EXPECT_THAT(mean, HasSubstr("from zero, over the segment's length, or nan for an empty segment"));
  EXPECT_THAT(mean, Not(HasSubstr("totals")));
  EXPECT_THAT(mean, Not(HasSubstr(" / ")));
}

TEST(FinishInSegments, ReplacesTheTotalOfAnEmptySegment) {
  EXPECT_THAT(finished("max(v, by=segments(p), empty=-2)"),
              HasSubstr("from the identity, or -2 for an empty segment"));
  EXPECT_THAT(finished("sum(v, by=segments(p), empty=7)", "v:i64[500]"),
              HasSubstr("from zero, or 7 for an empty segment"));
}

TEST(FinishInSegments, RoundsRowsOfHalvesAsTheyAreStored) {
  for (const char* text :
       {"sum(v, by=segments(p))", "max(v, by=segments(p), empty=1)", "mean(v, by=segments(p))"}) {
    const std::string rounded = finished(text, "v:f16[500,8]");
    EXPECT_THAT(rounded, HasSubstr("stored as float16 at half that offset")) << text;
    EXPECT_THAT(rounded, Not(HasSubstr("totals"))) << text;
  }
}

TEST(FinishInSegments, LeavesAnyOtherLastStage) {
  for (const char* text :
       {"mean(v, by=segments(p)) + 1", "mean(v, by=segments(p), where=v > 0)",
        "mean(v, by=segments(p), empty=v[0, 0])", "var(v, by=segments(p), correction=1)",
        "s := sum(v, by=segments(p)); where((p[1:] - p[:-1])[::-1, None] == 0, 1, s)"}) {
    EXPECT_THAT(finished(text), Not(HasSubstr("empty segment"))) << text;
  }
}

TEST(FinishInSegments, LeavesWhatAnotherLoopWillRun) {
  const char* mean = "mean(v, by=segments(p))";
  EXPECT_THAT(finished(mean, "v:f32[500,8]", true), Not(HasSubstr("empty segment")));
  for (const char* values : {"v:f32[0,8]", "v:f32[1,8]", "v:c64[500,8]", "v:f16[500]"})
    EXPECT_THAT(finished(mean, values), Not(HasSubstr("empty segment"))) << values;
}

}  // namespace
}  // namespace indexjit
