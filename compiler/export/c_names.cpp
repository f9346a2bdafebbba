#include "compiler/export/c_names.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit::exported {
namespace {

/// The keywords of C and C++, and the object-like macros of their compilers and usual headers.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl complex concept const const_cast consteval constexpr constinit"
    " continue decltype default delete do double dynamic_cast else enum errno explicit export"
    " extern false float for friend goto i386 if imaginary inline int linux long mutable namespace"
    " new noexcept noreturn not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast stderr stdin stdout struct switch template this thread_local throw true try"
    " typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
    " while xor xor_eq BUFSIZ EOF I INFINITY NAN NULL ";

/// The functions that an export calls, and those of libc that a kernel might well be named after.
constexpr std::string_view kFunctions =
    " abs access assert div dlopen dlsym exp free index link log main malloc memcpy memmove memset"
    " offsetof open poll read remove select send std step time truncate write ";

bool is_among(std::string_view name, std::string_view words) {
  return words.find(text(" ", name, " ")) != std::string_view::npos;
}

bool is_reserved(std::string_view name) {
  const bool limit = name.ends_with("_MAX") || name.ends_with("_MIN") || name.ends_with("_WIDTH");
  const bool ours = name.starts_with("INDEXJIT_") || name.starts_with("indexjit_");
  const bool type = name.ends_with("_t") && (name.find("int") <= 1 || name.starts_with("char") ||
                                             is_among(name, " size_t ptrdiff_t wchar_t "));
  return !name.ends_with('_') && (limit || ours || type || is_among(name, kReserved));
}

/// The compiler owns these names, with or without a trailing underscore.
bool belongs_to_compiler(std::string_view name) {
  return name.size() > 1 && name[0] == '_' &&
         (name[1] == '_' || (name[1] >= 'A' && name[1] <= 'Z'));
}

bool is_plain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

}  // namespace

std::string function_name(std::string_view name) {
  constexpr std::size_t kLongest = 200;  // It is also part of two file names.
  if (name.empty() || name.size() > kLongest || name[0] == '_' ||
      (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, is_plain)) {
    fail(ErrorKind::Value, "the function's name must be a C identifier that starts with a letter",
         " and has at most ", kLongest, " characters, but got '", name.substr(0, kLongest), "'");
  }
  // Names that start as ours do could also meet the driver's, whatever their ending.
  if (name.starts_with("indexjit_export")) {
    fail(ErrorKind::Value, "the function's name can't start with 'indexjit_export'");
  }
  return text(name, is_reserved(name) || is_among(name, kFunctions) ? "_" : "");
}

std::string NameScope::claim(std::string_view name) {
  std::string ascii = belongs_to_compiler(name) ? "arg" : "";
  for (const char c : name) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    const auto byte = static_cast<unsigned char>(c);
    ascii +=
        is_plain(c) ? std::string{c} : std::string{'x', kDigits[byte / 16], kDigits[byte % 16]};
  }
  while (is_reserved(ascii) || !taken_.insert(ascii).second) ascii += '_';
  return ascii;
}

}  // namespace indexjit::exported
