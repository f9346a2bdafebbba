// Writes the C header of an export.
#pragma once

#include "compiler/export/blueprint.h"

namespace indexjit::exported {

/// `symbol` is the function's C name, and `target` says in a few words what it runs on.
std::string write_header(const Blueprint& blueprint, const std::string& symbol, DeviceType device,
                         const std::string& target);

}  // namespace indexjit::exported
