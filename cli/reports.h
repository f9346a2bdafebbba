// The text that `indexjit info` and `indexjit cache` print.
#pragma once

#include <string>

namespace indexjit::cli {

std::string version_line();
std::string report_info();
/// With `clear`, it empties the disk cache first.
std::string report_cache(bool clear);

}  // namespace indexjit::cli
