// Runs the tests with an empty disk cache of their own, so that they never touch the user's.
#include <gmock/gmock.h>

#include "tests/cpp/temporary_folder.h"

int main(int argc, char** argv) {
  const TemporaryFolder cache;
  setenv("INDEXJIT_CACHE_DIR", cache.path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
