// Finds a job's CPU kernels: compiled ones, and the interpreter until those are worth having.
#pragma once

#include "runtime/call/request.h"
#include "runtime/cpu/job.h"

namespace indexjit {

/// How long a call is willing to wait for a compile.
enum class Patience : std::uint8_t {
  Never,    ///< The kernel is only for a trial.
  IfLarge,  ///< Unless the interpreter gets through the job in a fraction of that time.
  Always,
};

/// Null if there is no compiled code yet and the interpreter lacks the part, or if the kernel is
/// not `needed` and the driver can do without it. Clears `was_ready` unless compiled code was in
/// memory.
cpu::Kernel find_cpu_kernel(CpuJob& job, cpu::Part part, bool needed, Patience patience, Host& host,
                            bool& was_ready);

std::string_view part_name(cpu::Part part);

}  // namespace indexjit
