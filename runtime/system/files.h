// Reads the small files in which Linux describes the machine and the process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace indexjit {

/// The whole file, or nothing if it can't be read. Streams take several times as long to start.
std::string read_system_file(const std::string& path);

/// The whole numbers that the file starts with, as in "50000 100000" or "1280K".
std::vector<std::int64_t> read_system_numbers(const std::string& path);

}  // namespace indexjit
