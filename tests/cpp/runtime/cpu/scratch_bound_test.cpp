#include "templates/cpu/scratch_bound.h"

#include "compiler/ir/error.h"
#include "compiler/passes/lower.h"
#include "templates/cpu/summation.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

cpu::Facts facts_of_sum(const char* dtype, int rows, int width, int count) {
  const Example write("x[i] += v",
                      {text("x:", dtype, "[", rows, ",", width, "]"), text("i:i64[", count, "]"),
                       text("v:", dtype, "[", count, ",", width, "]")});
  return lower_for_cpu(simplify(write.statement()), {}).facts.map([](const Int& number) {
    return number.value();
  });
}

/// An export knows only the most positions that a mask can leave.
TEST(ScratchBound, CoversThePrivateCopiesOfAnyFewerPositions) {
  int with_one_copy = 0;
  for (const char* dtype : {"f16", "f32"}) {
    for (const int width : {1, 3, 39, 127, 500}) {
      for (const int rows : {10, 900, 7000, 15'000}) {
        std::int64_t most_needed = 0;
        for (int count = 100; count < 300'000; count += count / 16) {
          const cpu::Facts facts = facts_of_sum(dtype, rows, width, count);
          const cpu::Choice choice = cpu::general_summation(facts);
          if (choice.strategy == cpu::Strategy::Private) {
            most_needed =
                std::max(most_needed, choice.pieces * rows * width * facts.accumulator_size);
            with_one_copy += choice.pieces == 1 ? 1 : 0;
          }
          ASSERT_GE(cpu::scratch_bound(facts, {}), most_needed)
              << dtype << " " << rows << " by " << width << ", " << count << " positions";
        }
      }
    }
  }
  EXPECT_GT(with_one_copy, 0);
}

}  // namespace
}  // namespace indexjit
