// The CPUs that the process's threads may run on.
#pragma once

#include <sched.h>

#include <optional>

namespace indexjit {

/// Those of the calling thread, unless an OpenMP runtime has bound that to one of its places: then
/// those of all the places. Empty if the system has too many to tell.
std::optional<cpu_set_t> allowed_cpus();

}  // namespace indexjit
