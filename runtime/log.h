// Logging through an spdlog logger of our own, which is silent unless INDEXJIT_LOG sets a level.
#pragma once

#include <cstdint>
#include <string_view>

namespace indexjit {

enum class LogLevel : std::uint8_t { Debug = 1, Info, Warning };

bool logs(LogLevel level);
void log(LogLevel level, std::string_view message);

}  // namespace indexjit
