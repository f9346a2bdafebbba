// What to write instead of the things that people bring to a plan's text from elsewhere.
#pragma once

#include <string>
#include <string_view>

namespace indexjit {

// Each gives the end of a message, such as ": write '-' instead", or nothing if it has no advice.

/// For a character that no word can have.
std::string advice_on_character(char32_t code);
/// For an attribute or a method that arrays have in NumPy or PyTorch.
std::string advice_on_attribute(std::string_view name);
/// For one of Python's keywords.
std::string advice_on_keyword(std::string_view name);
/// For a constant or a function of such a module as `np`. There is always some.
std::string advice_on_module_member(std::string_view name, bool is_called);

/// Whether programs commonly have a module of that name.
bool is_module(std::string_view name);

}  // namespace indexjit
