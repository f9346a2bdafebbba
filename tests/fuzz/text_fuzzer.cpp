// Parses any text and runs what parses. The first byte chooses the options.
#include <string>

#include "tests/fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const indexjit_options options = fuzz::options_from(data[0]);
  const std::string text(data + 1, data + size);
  indexjit_plan* plan = nullptr;
  const indexjit_status status = indexjit_compile(text.c_str(), &options, &plan);
  fuzz::require(status == INDEXJIT_OK || status == INDEXJIT_VALUE_ERROR,
                "bad text is a ValueError");
  if (plan != nullptr) fuzz::exercise(plan, options.copy == 0 && text.find('=') != text.npos);
  indexjit_plan_free(plan);
  return 0;
}
