// Finds a step's CPU kernels: in the interpreter while that is cheaper, and otherwise compiled.
#pragma once

#include "runtime/prepared.h"

namespace indexjit {

/// Clears `was_ready` unless compiled code was in memory. With `eager`, a small step is compiled
/// at once instead of when its calls have paid for it.
driver::Kernel find_cpu_kernel(Step& step, driver::Part part, Host& host, bool eager,
                               bool& was_ready);

/// LLVM IR or assembly for this process's CPU level.
std::string show_cpu_kernel(const Program& program, driver::Part part, Stage stage);

/// The CPU that kernels are generated for, and its vector width.
std::string describe_cpu();

std::string_view part_name(driver::Part part);

}  // namespace indexjit
