// Turns an export's entry points into an archive that stands alone.
#pragma once

#include "compiler/llvm/export/entry.h"
#include "compiler/llvm/machine.h"

namespace indexjit::exported {

/// Emits the entry points, links in what they need of the drivers' bitcode, and hides all but
/// them, so that any number of exports can share a program.
std::string link_library(const Blueprint& blueprint, const std::string& symbol,
                         cpu::Machine& machine, Target& target);

}  // namespace indexjit::exported
