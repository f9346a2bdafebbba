#include <gmock/gmock.h>

#include <numeric>

#include "indexjit/indexjit.h"

namespace {

namespace ij = indexjit;
using testing::ElementsAre;

TEST(View, ReadsAChainOfSelectsSlicesAndIndices) {
  std::vector<float> data(48);
  std::iota(data.begin(), data.end(), 0.0F);
  const ij::ArrayRef x(data.data(), {2, 2, 3, 4});
  const std::vector<std::int64_t> rows{2, -3};
  const ij::Array y = ij::at(x)(ij::all, 0, rows, ij::slice(1, {}, 2)).get();
  EXPECT_THAT(y.shape(), ElementsAre(2, 2, 2));
  EXPECT_THAT(y.values<float>(), ElementsAre(9, 11, 1, 3, 33, 35, 25, 27));
}

}  // namespace
