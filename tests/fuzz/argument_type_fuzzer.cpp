// Parses any text as an argument's type. What parses must parse alike when it is written out again.
#include <string>

#include "compiler/export/argument_type.h"
#include "compiler/ir/dtype.h"
#include "compiler/ir/error.h"
#include "tests/fuzz/exercise.h"

namespace {

using indexjit::exported::ArgumentType;

std::string spell(const ArgumentType& type) {
  std::string extents;
  for (const auto& extent : type.extents) {
    if (!extents.empty()) extents += ',';
    const auto* name = std::get_if<std::string>(&extent);
    extents += name != nullptr ? *name : std::to_string(std::get<std::int64_t>(extent));
  }
  return type.name + ':' + indexjit::to_text(type.dtype) +
         (type.scalar ? "" : '[' + extents + ']') + (type.fortran ? ":F" : "");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  ArgumentType type;
  try {
    type = indexjit::exported::parse_argument_type({reinterpret_cast<const char*>(data), size});
  } catch (const indexjit::Error& error) {
    fuzz::require(error.kind() == indexjit::ErrorKind::Value, "a bad type is a ValueError");
    return 0;
  }
  const ArgumentType again = indexjit::exported::parse_argument_type(spell(type));
  fuzz::require(again.name == type.name && again.dtype == type.dtype &&
                    again.scalar == type.scalar && again.extents == type.extents &&
                    again.fortran == type.fortran,
                "a type keeps its meaning when it is written out");
  return 0;
}
