#include <map>

#include "tests/cpp/api_support.h"

namespace {

using Plans = InEachTier;
RUN_IN_EACH_TIER(Plans);

TEST_P(Plans, TakeArraysAndScalarsInOrderOfAppearance) {
  const ij::Plan read = ij::compile("cache[table[req, pos // 2], pos % 2]");
  EXPECT_THAT(read.parameters(), ElementsAre("cache", "table", "req", "pos"));
  const Indices blocks{0, 1, 3, 2};
  const ij::ArrayRef table(blocks.data(), {2, 2});
  EXPECT_THAT(floats(*read(counting({4, 2}), table, 1, Indices{0, 3})), ElementsAre(6, 5));
  Floats out(2);
  read.into(out, counting({4, 2}), table, 0, Indices{3, 0});
  EXPECT_THAT(out, ElementsAre(3, 0));
}

TEST_P(Plans, WriteInPlace) {
  const ij::Plan step = ij::compile("out[dst] += w[:, None] * h[src]");
  const ij::Array out = counting({2, 2});
  EXPECT_FALSE(step(out, Indices{1, 1}, Floats{1, 10}, counting({3, 2}), Indices{2, 0}));
  EXPECT_THAT(floats(out), ElementsAre(0, 1, 6, 18));
}

TEST_P(Plans, KeepTheirOptionsAndConstants) {
  const ij::Plan read = ij::compile(
      "x[[1, -1, 7]] * 0.5", {.mode = ij::Mode::Fill, .fill_value = 8, .wrap_negative = false});
  EXPECT_THAT(floats(*read(counting({3}))), ElementsAre(0.5, 4, 4));
}

TEST(Plan, GivesShapeAndTypeWithoutReadingIndices) {
  const ij::Plan read = ij::compile("x[i] * w");
  const ij::Array x = counting({4, 3});
  const Indices outside{99, 99};
  EXPECT_THAT(read.shape({x, outside, 2}), ElementsAre(2, 3));
  EXPECT_EQ(read.dtype({x, outside, 2}), ij::f32);
  EXPECT_EQ(read.dtype({x, outside, std::vector{2.0}}), ij::f64);
}

TEST(Plan, ExplainsEachStage) {
  const ij::Plan read = ij::compile("table[rows]");
  const ij::Array x = counting({4, 3});
  const Indices rows{1, 2};
  EXPECT_THAT(read.explain({x, rows}), HasSubstr("rows"));
  EXPECT_THAT(read.explain({x, rows}, {ij::Stage::Source}), HasSubstr("define"));
  EXPECT_THAT(read.explain({x, rows}, {ij::Stage::Assembly}), HasSubstr("ret"));
}

TEST(Plan, RefusesBadTextAndBadCalls) {
  Floats x(2);
  EXPECT_RAISES(Value, "x[i\n", ij::compile("x[i"));
  EXPECT_RAISES(Type, "2 arguments (x, i), but got 1", ij::compile("x[i]")(x));
  EXPECT_RAISES(Type, "takes no out", ij::compile("x[i] = 1").into(x, x, 0));
  EXPECT_RAISES(Index, "of `i`", ij::compile("x[i]")(x, Indices{0, 5}));
}

/// A host that checks how its memory is used, and runs tasks backwards on one thread.
struct StrictHost {
  static StrictHost& of(void* user) { return *static_cast<StrictHost*>(user); }

  static void* allocate(void* user, std::size_t bytes, ij::Device /*device*/) {
    if (of(user).allowance-- <= 0) return nullptr;
    void* memory = std::memset(std::aligned_alloc(64, (bytes + 63) / 64 * 64), 0x7f, bytes);
    of(user).live[memory] = bytes;
    return memory;
  }
  static void release(void* user, void* memory, std::size_t bytes, ij::Device /*device*/) {
    EXPECT_EQ(of(user).live[memory], bytes);
    of(user).live.erase(memory);
    std::free(memory);
  }
  static void parallel_for(void* user, std::int64_t count, void (*task)(void*, std::int64_t),
                           void* closure) {
    of(user).tasks += count;
    while (count-- > 0) task(closure, count);
  }

  ij::Resources resources{this, allocate, release, parallel_for, 4};
  std::map<void*, std::size_t> live{};
  int allowance = 1000;
  std::int64_t tasks = 0;
};

/// Enough work for several threads, with sums whose rounding shows their order.
struct Scatter {
  Scatter() {
    for (int at = 0; at < 400'000; ++at) {
      slots.push_back(at * 31L % 37 % 16);
      values.push_back(1.0F / static_cast<float>(at % 1000 + 1));
    }
  }
  Indices slots;
  Floats values;
};

TEST(Resources, AllocateAResultThatLivesAsLongAsItsLastCopy) {
  StrictHost host;
  std::optional<ij::Array> y = ij::compile("x[i]").with(host.resources)(counting({3}), Indices{2});
  EXPECT_TRUE(host.live.contains(y->data()));
  std::optional<ij::View> view = ij::at(*y);
  y.reset();
  EXPECT_THAT(floats(view->get()), ElementsAre(2));
  view.reset();
  EXPECT_TRUE(host.live.empty());
}

TEST(Resources, FollowAViewThroughSubscriptsAndArithmetic) {
  StrictHost host;
  const ij::View x = ij::at(counting({3})).with(host.resources);
  for (const ij::View& view : {x[0], 2 * x[0], -x, ij::at(counting({3})) + x}) {
    const ij::Array y = view.get();
    EXPECT_TRUE(host.live.contains(y.data()));
  }
}

TEST(Resources, GiveTheSameBitsAsOurOwnThreadsAndMemory) {
  const Scatter job;
  const ij::View read = ij::at(counting({16}))[job.slots];
  StrictHost host;
  EXPECT_EQ(floats(read.with(host.resources).grad(job.values)), floats(read.grad(job.values)));
  EXPECT_GT(host.tasks, 1);
  EXPECT_TRUE(host.live.empty());
}

TEST(Resources, ThatRunOutLeaveTheDestinationAloneAndLeakNothing) {
  const Scatter job;
  const ij::Plan add = ij::compile("x[i] += v + x[0]");
  int allowance = 0;
  for (;; ++allowance) {
    StrictHost host{.allowance = allowance};
    Floats x(1000);
    const bool failed = raises(ij::ErrorKind::Memory, "allocate",
                               [&] { add.with(host.resources)(x, job.slots, job.values); });
    EXPECT_TRUE(host.live.empty());
    EXPECT_EQ(x == Floats(1000), failed);
    if (!failed) break;
  }
  EXPECT_GT(allowance, 1);
}

TEST(Resources, ThatHaveNoScratchStillServeAWriteInOrder) {
  constexpr std::int64_t kCount = 1 << 20;
  std::vector<std::int64_t> slots(kCount);
  Floats expected(kCount);
  for (std::int64_t at = 0; at < kCount; ++at) {
    slots[at] = at * 48'271 % kCount;
    expected[slots[at]] = static_cast<float>(at);
  }
  StrictHost host{.allowance = 0};
  host.resources.threads = 32;
  const ij::Plan set = ij::compile("x[i] = v").with(host.resources);
  const ij::Array values = counting({kCount});
  Floats x(kCount);
  EXPECT_THAT(set.explain({x, slots, values}), testing::HasSubstr("strategy: partitioned"));
  set(x, slots, values);
  EXPECT_EQ(x, expected);
}

}  // namespace
