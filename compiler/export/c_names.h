// Turns the names in a plan into ones that C and C++ accept.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace indexjit::exported {

/// The symbol of the function that the user calls `name`. A `ValueError` unless that is made of
/// ASCII letters, digits and underscores.
std::string function_name(std::string_view name);

/// Hands out the names of one function's parameters.
class NameScope {
 public:
  void reserve(std::string name) { taken_.insert(std::move(name)); }
  /// `name` in ASCII, with trailing underscores if C or this scope has a use for it already.
  std::string claim(std::string_view name);

 private:
  std::set<std::string> taken_;
};

}  // namespace indexjit::exported
