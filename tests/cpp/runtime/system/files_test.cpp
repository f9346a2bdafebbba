#include "runtime/system/files.h"

#include <gmock/gmock.h>

#include <fstream>

#include "tests/cpp/temporary_folder.h"

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(SystemFiles, GiveTheNumbersThatTheyStartWith) {
  const TemporaryFolder folder;
  const auto numbers_of = [&](const char* contents) {
    std::ofstream(folder.path + "/file") << contents;
    return indexjit::read_system_numbers(folder.path + "/file");
  };
  EXPECT_THAT(numbers_of("50000 100000\n"), ElementsAre(50000, 100000));
  EXPECT_THAT(numbers_of("1280K\n"), ElementsAre(1280));
  EXPECT_THAT(numbers_of("-1"), ElementsAre(-1));
  EXPECT_THAT(numbers_of("max 100000\n"), IsEmpty());
  EXPECT_THAT(indexjit::read_system_numbers(folder.path + "/missing"), IsEmpty());
}

TEST(SystemFiles, AreReadWhole) {
  const TemporaryFolder folder;
  for (const std::size_t size : {0, 1024, 5000}) {
    const std::string contents(size, 'x');
    std::ofstream(folder.path + "/file") << contents;
    EXPECT_EQ(indexjit::read_system_file(folder.path + "/file"), contents);
  }
}

}  // namespace
