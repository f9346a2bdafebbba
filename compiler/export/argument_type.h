// Parses the type of an exported function's argument: `name:dtype[extents]`, which may end in the
// order `:C` or `:F`, or `name:dtype`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "indexjit/types.h"

namespace indexjit::exported {

/// A fixed size, or the name of one that is given at run time.
using Extent = std::variant<std::int64_t, std::string>;

struct ArgumentType {
  std::string name;
  DType dtype;
  bool scalar = false;  ///< It has no brackets, and is passed by value.
  std::vector<Extent> extents{};
  bool fortran = false;  ///< It ends in `:F`, so its first axis is the contiguous one.
};

/// Bad text is a `ValueError`.
ArgumentType parse_argument_type(std::string_view text);

}  // namespace indexjit::exported
