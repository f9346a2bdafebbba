#include "compiler/passes/in_place.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

using testing::HasSubstr;

std::string finished(const char* text) {
  const Example read(text, {"v:f32[50000,8]", "g:i64[50000]"});
  return read.show(finish_in_place(read.folded()));
}

TEST(FinishInPlace, SumsAMeanInItsResult) {
  const std::string mean = finished("mean(v, by=groups(g, 9000))");
  EXPECT_THAT(mean, HasSubstr("out[4*p1 + 32*t"));
  EXPECT_THAT(mean, HasSubstr("= out[32*p0 + 4*p1]"));
  EXPECT_THAT(mean, Not(HasSubstr("totals")));
}

TEST(FinishInPlace, KeepsTotalsThatAreReadElsewhereOrLater) {
  for (const char* text :
       {"s := sum(v, by=groups(g, 9000)); s + s[::-1]", "s := sum(v, by=groups(g, 9000)); s + s[0]",
        "s := sum(v, by=groups(g, 9000)); (s + 1).astype(int32)"}) {
    EXPECT_THAT(finished(text), Not(HasSubstr("= out["))) << text;
  }
  const std::string both = finished("s := sum(v, by=groups(g, 9000)); s + 1, s + 2");
  EXPECT_THAT(both, Not(HasSubstr("= out0[")));
  EXPECT_THAT(both, HasSubstr("= out1["));
}

}  // namespace
}  // namespace indexjit
