// Tells this build of the library from every other.
#pragma once

#include <string_view>

namespace indexjit {

/// The linker's hash of the binary that holds this code, LLVM included. Unlike a generated header
/// it costs no recompiling. Empty if the binary was linked without `--build-id`.
std::string_view build_id();

}  // namespace indexjit
