// Prints a program as the device function that the skeletons call for each point.
#pragma once

#include <string>

#include "compiler/passes/program.h"

namespace indexjit::cuda {

/// Defines `Params`, `Point`, `evaluate` and the constants that templates/cuda/point.cuh needs.
/// With `vectors`, `kLanes` is the program's `Loops::lanes`, and otherwise 1.
std::string print_program(const Program& program, bool vectors);

/// The enums `Op` and `Combine`, from the compiler's tables.
std::string print_enums();

}  // namespace indexjit::cuda
