#include "runtime/cache/disk_cache.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <fstream>
#include <thread>

#include "tests/cpp/temporary_folder.h"

namespace indexjit {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
constexpr auto kCreate = DiskCache::Missing::Create;

std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator(file), {}};
}

struct DiskCacheTest : testing::Test {
  /// Stores an entry, and returns the path of its file.
  fs::path store(const std::string& key, const std::string& binary) {
    cache.store(key, binary);
    for (const auto& file : fs::directory_iterator(folder)) {
      if (file.is_regular_file() && contents(file).ends_with(key + binary)) return file;
    }
    throw std::runtime_error("nothing was stored");
  }

  TemporaryFolder parent;
  std::string folder = parent.path + "/new/cache";
  DiskCache cache{folder, kCreate};
};

TEST_F(DiskCacheTest, FindsWhatWasStoredUnderTheSameKeyOnly) {
  const std::string binary("a\0b", 3);
  store("key", binary);
  EXPECT_EQ(DiskCache(folder, kCreate).find("key"), binary);
  EXPECT_EQ(cache.find("ke"), std::nullopt);
  EXPECT_EQ(cache.problem(), "");
}

TEST_F(DiskCacheTest, FolderAndEntriesArePrivate) {
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(store("key", "code")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(DiskCacheTest, EveryTruncationAndChangedByteIsAMiss) {
  const fs::path path = store("key", "some machine code");
  const std::string whole = contents(path);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, at), whole + '\0'}) {
      std::ofstream(path, std::ios::binary) << damaged;
      EXPECT_EQ(cache.find("key"), std::nullopt) << at;
    }
  }
  cache.store("key", "new code");
  EXPECT_EQ(cache.find("key"), "new code");
}

TEST_F(DiskCacheTest, AnotherKeysEntryIsAMiss) {
  fs::rename(store("one", "code"), store("two", "code"));
  EXPECT_EQ(cache.find("two"), std::nullopt);
}

TEST_F(DiskCacheTest, PipesLinksAndEntriesThatOthersCanWriteAreMissesAndGetReplaced) {
  const fs::path path = store("key", "code");
  const auto expect_replaced = [&] {
    EXPECT_EQ(cache.find("key"), std::nullopt);
    cache.store("key", "code");
    EXPECT_EQ(cache.find("key"), "code");
  };
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  expect_replaced();
  fs::rename(path, parent.path + "/elsewhere");
  fs::create_symlink(parent.path + "/elsewhere", path);
  expect_replaced();
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  expect_replaced();
}

TEST_F(DiskCacheTest, AFolderThatOthersCanWriteIsNotUsed) {
  store("key", "code");
  fs::permissions(folder, fs::perms::all);
  DiskCache shared(folder, kCreate);
  shared.store("other", "code");
  EXPECT_EQ(shared.find("key"), std::nullopt);
  EXPECT_THAT(shared.problem(), HasSubstr("another user"));
  EXPECT_EQ(cache.usage().entries, 1);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeSaysWhy) {
  DiskCache inside_a_file(store("key", "code") / "cache", kCreate);
  inside_a_file.store("key", "code");
  EXPECT_EQ(inside_a_file.find("key"), std::nullopt);
  EXPECT_EQ(inside_a_file.problem(), "Not a directory");
}

TEST_F(DiskCacheTest, LookingAtAMissingFolderDoesNotCreateIt) {
  EXPECT_EQ(DiskCache(folder + "/absent", DiskCache::Missing::Leave).usage().entries, 0);
  EXPECT_FALSE(fs::exists(folder + "/absent"));
}

TEST_F(DiskCacheTest, AnEntryPastTheLimitOnFileSizeIsLeftOut) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{64, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  cache.store("key", std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(cache.problem(), HasSubstr("too large"));
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST_F(DiskCacheTest, TrimmingKeepsTheMostRecentlyUsed) {
  for (int at = 0; at < 9; ++at) {
    fs::last_write_time(store(std::to_string(at), "code"),
                        fs::file_time_type::clock::now() - std::chrono::hours(9 - at));
  }
  const DiskUsage full = cache.usage();
  ASSERT_TRUE(cache.find("0"));
  cache.trim(full);
  EXPECT_EQ(cache.usage().entries, 9);
  cache.trim({.entries = 8, .bytes = full.bytes});
  for (int at = 0; at < 9; ++at) {
    EXPECT_EQ(cache.find(std::to_string(at)).has_value(), at == 0 || at > 3) << at;
  }
  cache.trim({.entries = 8, .bytes = full.bytes / 9 * 4});
  EXPECT_EQ(cache.usage().entries, 3);
}

TEST_F(DiskCacheTest, ClearingLeavesOtherFilesAlone) {
  store("key", "code");
  std::ofstream(folder + "/0123456789abcdef.partial") << "left by a killed process";
  for (const char* name : {"/notes.kernel", "/0123456789abcdef", "/0123456789abcdef.txt"}) {
    std::ofstream(folder + name) << "mine";
  }
  cache.clear();
  EXPECT_EQ(cache.usage().entries, 0);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 3);
}

TEST_F(DiskCacheTest, ReadersSeeWholeEntriesWhileWritersRace) {
  const auto binary = [](int writer) { return std::string(20'000 + writer, 'a' + writer); };
  store("key", binary(0));
  std::vector<std::jthread> writers;
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      DiskCache own(folder, kCreate);
      for (int round = 0; round < 25; ++round) {
        own.store("key", binary(writer));
        const std::optional<std::string> found = own.find("key");
        EXPECT_TRUE(found && *found == binary(found->front() - 'a'));
      }
    });
  }
  writers.clear();
  EXPECT_EQ(cache.usage().entries, 1);
}

}  // namespace
}  // namespace indexjit
