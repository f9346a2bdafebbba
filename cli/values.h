// Reads the values of flags that CLI11 has no type for.
#pragma once

#include <string>

#include "indexjit/array.h"

namespace indexjit::cli {

/// A number as Python spells it: `-1`, `2.5e3`, `nan`, `-inf`, `True` or `1+2j`, in either case.
Scalar read_number(const std::string& given);

/// A plan's text, from a file or, for "-", from standard input.
std::string read_plan_file(const std::string& path);

}  // namespace indexjit::cli
