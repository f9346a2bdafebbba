// Describes a lowered statement to the CUDA launcher.
#pragma once

#include <span>

#include "compiler/cuda/print.h"
#include "compiler/passes/specialise.h"
#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// What `Job::words` points at, for a main statement, a check or a count. Raises if no kernel can
/// run the statement.
std::vector<Int> job_words(const Program& program, std::span<const Int> arguments,
                           const Preferences& preferences = {});

/// Whether the check can fail at all. One that can't is left out of the list, to spare the wait.
bool can_fail(const Program& check);

/// For each of a step's checks, those that its module makes; none if an earlier one's makes it.
std::vector<Programs> modules_of_checks(Programs checks);

/// Every variant that the launcher could ask for in a job of this program, whatever its extents
/// are. Those for unaligned arrays are left out.
std::vector<Variant> possible_variants(const Program& program, const Preferences& preferences = {});

}  // namespace indexjit::cuda
