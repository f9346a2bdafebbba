// Joins a printed program and a skeleton into CUDA C++ that includes no header.
#pragma once

#include <string>
#include <string_view>

#include "compiler/cuda/print.h"
#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// A module with the kernels `kEntries[variant.skeleton]`. `Skeleton::Sort` ignores the program.
std::string kernel_source(Programs programs, Variant variant, int warp);
std::string kernel_source(const Program& program, Variant variant, int warp);

std::string_view skeleton_name(Skeleton skeleton);

}  // namespace indexjit::cuda
