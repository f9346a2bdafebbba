#include "runtime/cpu/kernels.h"

#include "compiler/ir/error.h"
#include "runtime/cache/background.h"
#include "runtime/cpu/interpreter.h"
#include "runtime/cpu/toolchain.h"
#include "runtime/system/log.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

using cpu::Part;

// Nanoseconds, roughly.
constexpr std::int64_t kInterpretedNode = 8;
constexpr std::int64_t kInterpretedCall = 250;
/// A call that would take longer than this in the interpreter waits for its kernels.
constexpr std::int64_t kSmallCall = 600'000;
/// A signature is compiled once it has cost about as much in the interpreter as compiling does.
constexpr std::int64_t kCompileTime = 4'000'000;

/// As a double, since the sizes of a broadcast write can overflow an integer.
double interpreted_time(const CpuJob& job) {
  const auto nodes = static_cast<double>(job.program.statement.nodes.size() + 1);
  return static_cast<double>(job.facts.positions) * static_cast<double>(job.facts.width) * nodes *
             kInterpretedNode +
         kInterpretedCall;
}

KernelRecipe recipe_for(const CpuJob& job, Part part, const char* reason) {
  if (!logs(LogLevel::Info)) return cpu_recipe(program_for(part, job.program), part, {});
  const auto& s = job.program.statement;
  return cpu_recipe(
      program_for(part, job.program), part,
      text("the ", part_name(part), " kernel of a rank-", s.rank(), " ", row_of(s.combine).name,
           s.writes() ? text(" into ", s.destination.dtype) : "", " with ", s.nodes.size(),
           " nodes, because ", reason));
}

const std::shared_ptr<KernelEntry>& entry_of(CpuJob& job, Part part) {
  std::shared_ptr<KernelEntry>& entry = job.entries[static_cast<int>(part)];
  if (!entry) {
    std::string key =
        part == Part::Direct ? signature(job.program) : signature(program_for(part, job.program));
    key += {'c', static_cast<char>(part)};
    entry = find_kernel(std::move(key));
  }
  return entry;
}

/// The entry's code, if the call is to wait for it. Otherwise null, and it may be ordered for
/// later.
void* build(CpuJob& job, Part part, Patience patience, Host& host) {
  const std::shared_ptr<KernelEntry>& entry = entry_of(job, part);
  const double time = interpreted_time(job);
  const bool small = patience == Patience::IfLarge && time <= kSmallCall;
  const bool due =
      !small || entry->interpreted.fetch_add(static_cast<std::int64_t>(time)) >= kCompileTime;
  if (!due) return nullptr;
  const char* reason = patience == Patience::Always  ? "it was asked for at once"
                       : patience == Patience::Never ? "a repeated job will try it"
                       : small                       ? "its small calls have added up"
                                                     : "the call is too large to interpret";
  // A build that has failed in the background is repeated here, where its error can be raised.
  if ((small && !entry->failed) || patience == Patience::Never) {
    if (!entry->failed) build_in_background(entry, [&] { return recipe_for(job, part, reason); });
    return nullptr;
  }
  if (was_new_code_refused()) return nullptr;
  host.will_take_long();
  try {
    return build_kernel(*entry, recipe_for(job, part, reason));
  } catch (const Error&) {
    if (can_run_new_code()) throw;
    return nullptr;
  }
}

}  // namespace

cpu::Kernel find_cpu_kernel(CpuJob& job, Part part, bool needed, Patience patience, Host& host,
                            bool& was_ready) {
  void* code = tier() == Tier::Interpreter ? nullptr : entry_of(job, part)->code.load();
  if (code == nullptr) {
    was_ready = false;
    if (tier() == Tier::Jit) patience = Patience::Always;
    if (patience == Patience::Never && needed) patience = Patience::IfLarge;
    if (tier() != Tier::Interpreter) code = build(job, part, patience, host);
  }
  if (code != nullptr)
    return job.kernels[static_cast<int>(part)] = reinterpret_cast<cpu::Kernel>(code);
  if (interpreted_time(job) > kSmallCall) host.will_take_long();
  return needed ? interpreter_for(part) : nullptr;
}

std::string_view part_name(Part part) { return cpu::kPartNames[static_cast<int>(part)]; }

}  // namespace indexjit
