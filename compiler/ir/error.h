// Builds messages and throws the errors that users see.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "indexjit/types.h"

namespace indexjit {

inline std::string to_text(std::string_view piece) { return std::string(piece); }
std::string to_text(std::integral auto number) { return std::to_string(number); }

/// Joins anything that has a `to_text`.
template <class... Pieces>
std::string text(const Pieces&... pieces) {
  std::string joined;
  ((joined += to_text(pieces)), ...);
  return joined;
}

/// The items of a range, with commas between them.
std::string with_commas(const auto& items) {
  std::string list;
  for (const auto& item : items) list += text(list.empty() ? "" : ", ", item);
  return list;
}

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Pieces&... pieces) {
  throw Error(kind, text(pieces...));
}

/// For states that no input should reach.
[[noreturn]] inline void internal_error(std::string_view what) {
  fail(ErrorKind::Runtime, "internal error in indexjit: ", what);
}

}  // namespace indexjit
