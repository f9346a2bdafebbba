#include "cli/values.h"

#include <charconv>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "compiler/ir/error.h"

namespace indexjit::cli {
namespace {

template <class T>
std::optional<T> read_all(std::string_view digits) {
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

std::optional<std::complex<double>> read_complex(std::string_view number) {
  if (!number.ends_with('j')) return std::nullopt;
  number.remove_suffix(1);
  if (const auto imaginary = read_all<double>(number)) return std::complex(0.0, *imaginary);
  for (std::size_t sign = 1; sign < number.size(); ++sign) {
    if (number[sign] != '+' && number[sign] != '-') continue;
    const auto real = read_all<double>(number.substr(0, sign));
    const auto imaginary = read_all<double>(number.substr(sign));
    if (real && imaginary) return std::complex(*real, *imaginary);
  }
  return std::nullopt;
}

}  // namespace

Scalar read_number(const std::string& given) {
  std::string number;
  for (const char c : given) {
    if (c != ' ' && c != '_') number += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  if (number == "true" || number == "false") return number == "true";
  if (const auto value = read_all<std::int64_t>(number)) return *value;
  if (const auto value = read_all<std::uint64_t>(number)) return *value;
  if (const auto value = read_all<double>(number)) return *value;
  if (const auto value = read_complex(number)) return *value;
  fail(ErrorKind::Value,
       "--fill-value must be a number such as -1, 2.5, nan, true or 1+2j, but got '", given, "'");
}

std::string read_plan_file(const std::string& path) {
  // Past the limit on a plan's text, so that the parser reports a longer one.
  constexpr std::size_t kEnough = std::size_t{1} << 20;
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> opened(
      path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  std::string source(kEnough, '\0');
  if (file != nullptr) source.resize(std::fread(source.data(), 1, kEnough, file));
  if (file == nullptr || std::ferror(file) != 0) {
    fail(ErrorKind::Runtime, "can't read ", path, ": ", std::generic_category().message(errno));
  }
  return source;
}

}  // namespace indexjit::cli
