#include "tests/cpp/api_support.h"

namespace {

struct Functions : InEachTier {
  ij::Array x = counting({3, 2});
  Indices labels{1, -1, 1};
};
RUN_IN_EACH_TIER(Functions);

Indices integers(const ij::View& view) {
  const ij::Array array = view.get();
  return {array.values<std::int64_t>().begin(), array.values<std::int64_t>().end()};
}

TEST_P(Functions, AreLazyAndElementwise) {
  const ij::View v = ij::at(x);
  EXPECT_THAT(floats(ij::where((v > 1) & ~(v == 4), ij::power(v, 2), -1).get()),
              ElementsAre(-1, -1, 4, 9, -1, 25));
  EXPECT_THAT(floats(ij::clip(ij::floor(ij::sqrt(v)), 1, {}).get()), ElementsAre(1, 1, 1, 1, 2, 2));
  EXPECT_THAT(floats(v[v >= 4].get()), ElementsAre(4, 5));
  EXPECT_THAT(integers(v[0].astype(ij::i64) + ij::arange(2)), ElementsAre(0, 2));
}

TEST_P(Functions, ReduceAxesAndGroups) {
  EXPECT_THAT(floats(ij::sum(x).get()), ElementsAre(15));
  EXPECT_THAT(floats(ij::var(x, {.axis = {0}, .correction = 1}).get()), ElementsAre(4, 4));
  const ij::Grouping g = ij::groups(labels);
  EXPECT_THAT(floats(ij::mean(x, {.by = g, .empty = 7}).get()), ElementsAre(7, 7, 2, 3));
  EXPECT_THAT(integers(ij::argmax(x, {.by = g.prepare()})), ElementsAre(-1, -1, 2, 2));
  EXPECT_THAT(floats(ij::max(x, {.by = ij::segments(Indices{0, 1, 3})}).get()),
              ElementsAre(0, 1, 4, 5));
  EXPECT_RAISES(Index, "label 1", ij::sum(x, {.by = ij::groups(labels, 1)}).get());
}

TEST_P(Functions, GroupingsHaveMembers) {
  const ij::Grouping g = ij::unique(labels);
  EXPECT_EQ(g.size(), 2);
  EXPECT_THAT(integers(g.keys()), ElementsAre(-1, 1));
  EXPECT_THAT(integers(g.offsets()), ElementsAre(0, 1, 3));
  EXPECT_THAT(integers(g.order()), ElementsAre(1, 0, 2));
  const ij::Grouping s = ij::segments_of_lengths(g.counts());
  EXPECT_THAT(floats(ij::at(x)(s, s.positions()).get()), ElementsAre(0, 2, 3));
}

TEST_P(Functions, SeveralResults) {
  const std::vector<ij::Array> both = ij::get({ij::min(x), ij::max(x)});
  EXPECT_THAT(floats(both.at(1)), ElementsAre(5));
  const ij::Plan plan = ij::compile("s := sum(x, by=g); x[i] -= 1; s[0], s", {.padding = -1});
  const std::vector<ij::Array> results = plan.all(x, ij::groups(labels), labels);
  EXPECT_THAT(floats(results.at(1)), ElementsAre(0, 0, 4, 6));
  EXPECT_THAT(floats(x), ElementsAre(0, 1, 0, 1, 4, 5));
}

}  // namespace
