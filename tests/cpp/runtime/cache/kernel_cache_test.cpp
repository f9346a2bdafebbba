#include "runtime/cache/kernel_cache.h"

#include <filesystem>
#include <latch>
#include <thread>

#include "runtime/cache/build_id.h"
#include "runtime/cache/disk_cache.h"
#include "tests/cpp/api_support.h"

namespace {

/// Starts with nothing cached, and collects the log.
struct KernelCache : testing::Test {
  KernelCache() {
    ij::cache_clear(true);
    ij::set_log_sink([this](ij::LogLevel, const char* message) { log.emplace_back(message); });
  }
  ~KernelCache() override { ij::set_log_sink(nullptr); }

  /// Builds a kernel whose code is text, as a new process would, and returns that text.
  static std::string build(const std::string& toolchain, const std::string& code,
                           const std::string& refused = "") {
    ij::KernelEntry entry{.signature = "signature"};
    const auto load = [&](const std::string& binary) {
      if (binary == refused) throw ij::Error(ij::ErrorKind::Runtime, "refused");
      return std::make_shared<std::string>(binary);
    };
    return *static_cast<std::string*>(
        ij::build_kernel(entry, {"a test", [&] { return toolchain; }, [&] { return code; }, load}));
  }

  std::vector<std::string> log;
};

TEST_F(KernelCache, LoadsFromDiskWhatItHasDroppedFromMemory) {
  const UseTier tier(ij::Tier::Jit);
  const auto read = [] { return floats(ij::at(counting({4}))[Indices{3, 1}].get()); };
  read();
  const std::uint64_t compiles = ij::cache_info().compiles;
  ASSERT_GT(compiles, 0);
  EXPECT_THAT(log.back(), HasSubstr("compiled in"));
  ij::cache_clear();
  EXPECT_THAT(read(), ElementsAre(3, 1));
  EXPECT_EQ(ij::cache_info().compiles, 0);
  EXPECT_EQ(ij::cache_info().disk_hits, compiles);
  EXPECT_THAT(log.back(), HasSubstr("loaded from disk"));
  ij::cache_clear(true);
  EXPECT_EQ(ij::disk_cache_usage().entries, 0);
}

TEST_F(KernelCache, KeepsToolchainsApart) {
  EXPECT_EQ(build("one", "first"), "first");
  EXPECT_EQ(build("two", "second"), "second");
  EXPECT_EQ(build("one", "third"), "first");
}

TEST_F(KernelCache, ReplacesAnEntryThatTheBackEndRefuses) {
  build("one", "old");
  EXPECT_EQ(build("one", "new", "old"), "new");
  EXPECT_EQ(build("one", "newer"), "new");
}

TEST_F(KernelCache, StoresNothingThatFailsToLoad) {
  EXPECT_RAISES(Runtime, "refused", build("one", "bad", "bad"));
  EXPECT_EQ(ij::disk_cache_usage().entries, 0);
}

TEST_F(KernelCache, WarnsOfAnUnusableFolderAndGoesOn) {
  namespace fs = std::filesystem;
  ij::set_log_sink([this](ij::LogLevel, const char* message) { log.emplace_back(message); },
                   ij::LogLevel::Warning);
  fs::permissions(ij::disk_cache_folder(), fs::perms::all);
  EXPECT_EQ(build("one", "code"), "code");
  fs::permissions(ij::disk_cache_folder(), fs::perms::owner_all);
  EXPECT_THAT(log, ElementsAre(HasSubstr("another user")));
}

TEST_F(KernelCache, EvictsTheLeastRecentlyFound) {
  const std::weak_ptr used = ij::find_kernel("used");
  const std::weak_ptr idle = ij::find_kernel("idle");
  for (std::size_t other = 0; other < ij::kMaxKernels; ++other) {
    ij::find_kernel(std::to_string(other));
    EXPECT_EQ(ij::find_kernel("used"), used.lock());
  }
  EXPECT_TRUE(idle.expired());
}

TEST_F(KernelCache, HasABuildIdForItsKeys) { EXPECT_GE(ij::build_id().size(), 8); }

constexpr int kThreads = 16;

void on_threads(const std::function<void(int)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      work(thread);
    });
  }
}

TEST_F(KernelCache, CompilesOnceForThreadsThatAskTogether) {
  const UseTier tier(ij::Tier::Jit);
  const auto read = [](int) { return ij::at(counting({4}))[Indices{3, 1}].get(); };
  on_threads(read);
  const ij::CacheInfo info = ij::cache_info();
  EXPECT_GT(info.compiles, 0);
  EXPECT_EQ(info.compiles, info.kernels);
  EXPECT_EQ(info.disk_hits, 0);
}

TEST_F(KernelCache, ServesSixteenThreadsThatCallCompileEvictAndClear) {
  const UseTier tier(ij::Tier::Jit);
  const ij::Plan read = ij::compile("x[i]");
  const ij::Plan count = ij::compile("x[i] += 1").with({.threads = 3});
  const Indices ones(200'000, 1);
  on_threads([&](int thread) {
    for (int round = 0; round < 6; ++round) {
      const int width = 1 + (thread + round) % 4;
      EXPECT_EQ(floats(*read(counting({3, width}), Indices{0, 2})).back(), 3 * width - 1);
      Floats counts(2);
      count(counts, ones);
      EXPECT_THAT(counts, ElementsAre(0, 200'000));
      if (thread % 8 == round) ij::cache_clear(thread == 0);
      for (std::size_t other = 0; thread == 7 && other < ij::kMaxKernels; ++other) {
        ij::find_kernel(std::to_string(other));
      }
      EXPECT_LE(ij::cache_info().kernels, ij::kMaxKernels);
    }
  });
}

}  // namespace
