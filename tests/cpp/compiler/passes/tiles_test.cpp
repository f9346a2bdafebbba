#include "compiler/passes/tiles.h"

#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

TEST(Tiles, MakeTheLongAxisTheRowWhereIndicesAreFew) {
  const Example write("x[:, i] = v", {"x:f32[4096,8]", "i:i64[4]", "v:f32[4096,4]"});
  const Statement statement = simplify(write.statement());
  EXPECT_EQ(write.show(statement), R"(
  for p0 < 4096, p1 < 4:
    t0: int64 = i[8*p1]
    t1: int64 = lookup(t0 < 8, raise)
    t2: uint32 = v[16*p0 + 4*p1]
    x[32*p0 + 4*t1] = t2
)");
  ASSERT_EQ(better_row(statement), 0);
  EXPECT_EQ(write.show(with_last_axis(statement, 0)), R"(
  for p0 < 4, p1 < 4096:
    t0: int64 = i[8*p0]
    t1: int64 = lookup(t0 < 8, raise)
    t2: uint32 = v[4*p0 + 16*p1]
    x[32*p1 + 4*t1] = t2
)");
}

TEST(Tiles, KeepFewIndicesInnermostWhereTheTablesRowsShareCacheSets) {
  const auto row_for = [](const char* table) {
    return better_row(simplify(Example("x[:, i]", {table, "i:i64[4]"}).statement()));
  };
  EXPECT_EQ(row_for("x:f32[400,1000]"), 0);
  EXPECT_EQ(row_for("x:f32[400,1024]"), -1);
}

TEST(Tiles, KeepTheFewIndicesOfALargeReadInnermost) {
  const Statement s = simplify(Example("x[:, i]", {"x:f32[4096,1000]", "i:i64[4]"}).statement());
  EXPECT_TRUE(reads_few_columns(s, dependencies(s.nodes)));
  EXPECT_EQ(better_row(s), -1);
}

TEST(Tiles, BringTheContiguousAxesTogether) {
  const auto order_for = [](const char* table) {
    return order_for_blocks(simplify(Example("x.T[:, i]", {table, "i:i64[5]"}).statement()));
  };
  EXPECT_EQ(order_for("x:f32[30,20,100]"), (std::vector{1, 2, 0}));
  EXPECT_TRUE(order_for("x:f32[30,20,4]").empty());
}

TEST(Tiles, FollowTheValuesRowsWhereThoseShareCacheSets) {
  const auto row_for = [](const char* table, const char* values) {
    return better_row(simplify(Example("x.T[i] = v", {table, "i:i64[64]", values}).statement()));
  };
  EXPECT_EQ(row_for("x:f32[4000,8]", "v:f32[64,4000]"), -1);
  EXPECT_EQ(row_for("x:f32[4096,8]", "v:f32[64,4096]"), 0);
}

TEST(Tiles, TradeAShortRowForTheValuesOwnWhileTheTableIsNear) {
  const auto order_for = [](const char* table) {
    return order_for_short_row(simplify(
        Example("x.T[:, i] = v", {table, "i:i64[1024]", "v:f32[2,1024,2048]"}).statement()));
  };
  EXPECT_EQ(order_for("x:f32[2048,8,2]"), (std::vector{2, 1, 0}));
  EXPECT_TRUE(order_for("x:f32[2048,100000,2]").empty());
}

TEST(Tiles, CutOnlyARowThatIsStrided) {
  const auto width = [](const char* text) {
    const Statement s = simplify(Example(text, {"x:f32[1000,1000]", "i:i64[500]"}).statement());
    return tile_width(s, dependencies(s.nodes));
  };
  EXPECT_EQ(width("x[i]"), 0);
  EXPECT_EQ(width("x.T[i]"), 16);
}

}  // namespace
}  // namespace indexjit
