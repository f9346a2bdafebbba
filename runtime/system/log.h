// Logging through an spdlog logger of our own, which is silent unless INDEXJIT_LOG sets a level.
#pragma once

#include <string_view>

#include "indexjit/log.h"

namespace indexjit {

bool logs(LogLevel level);
void log(LogLevel level, std::string_view message);

}  // namespace indexjit
