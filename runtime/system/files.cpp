#include "runtime/system/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>

namespace indexjit {

std::string read_system_file(const std::string& path) {
  std::string all;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return all;
  std::array<char, 1024> part{};
  for (;;) {
    const ssize_t bytes = read(file, part.data(), part.size());
    if (bytes < 0 && errno == EINTR) continue;
    if (bytes > 0) all.append(part.data(), bytes);
    // These files are made on demand, and fill each read until they end.
    if (bytes < std::ssize(part)) break;
  }
  close(file);
  return all;
}

std::vector<std::int64_t> read_system_numbers(const std::string& path) {
  const std::string all = read_system_file(path);
  const char* const end = all.data() + all.size();
  std::vector<std::int64_t> numbers;
  for (const char* at = all.data(); at < end;) {
    std::int64_t number = 0;
    const auto [rest, error] = std::from_chars(at, end, number);
    if (error != std::errc{}) break;
    numbers.push_back(number);
    at = rest + 1;
  }
  return numbers;
}

}  // namespace indexjit
