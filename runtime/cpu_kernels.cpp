#include "runtime/cpu_kernels.h"

#include <sys/mman.h>

#include "compiler/ir/error.h"
#include "compiler/llvm/loader.h"
#include "compiler/llvm/machine.h"
#include "runtime/interpreter.h"
#include "runtime/locks.h"
#include "runtime/memory.h"
#include "runtime/settings.h"

namespace indexjit {
namespace {

using driver::Part;

// Nanoseconds, roughly.
constexpr std::int64_t kInterpretedNode = 8;
constexpr std::int64_t kInterpretedCall = 250;
/// A call that would take longer than this in the interpreter is compiled at once.
constexpr std::int64_t kSmallCall = 600'000;
/// A signature is compiled once it has cost about as much in the interpreter as compiling does.
constexpr std::int64_t kCompileTime = 4'000'000;

constexpr const char* kSymbol = "indexjit_kernel";

/// LLVM aborts when an allocation fails, so it starts only with far more room than a kernel needs.
void require_room_to_compile() {
  constexpr std::size_t kRoom = std::size_t{32} << 20;
  for (int attempt = 0; attempt < 2; ++attempt) {
    void* room = mmap(nullptr, kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room != MAP_FAILED) {
      munmap(room, kRoom);
      return;
    }
    drop_recycled_blocks();
  }
  fail(ErrorKind::Memory, "could not allocate the ", kRoom, " bytes that compiling may need");
}

std::unique_ptr<cpu::Machine> chosen_machine() {
  try {
    return std::make_unique<cpu::Machine>("", cpu_level());
  } catch (const Error& error) {
    if (cpu_level() == "native") throw;
    fail(error.kind(), "INDEXJIT_CPU: ", error.what());
  }
}

/// The caller holds GlobalLock::Compiler. Never destroyed, since threads may run during exit.
cpu::Machine& machine() {
  static cpu::Machine* instance = nullptr;
  require_room_to_compile();
  if (instance == nullptr) {
    auto made = chosen_machine();
    if (cpu_level() != "native" && !made->runs_on_host()) {
      fail(ErrorKind::Value, "INDEXJIT_CPU is '", cpu_level(),
           "', which needs instructions that this CPU lacks");
    }
    instance = made.release();
  }
  return *instance;
}

/// The caller holds GlobalLock::Loader.
cpu::Loader& loader() {
  static cpu::Loader* instance = nullptr;
  if (instance == nullptr) instance = new cpu::Loader;
  return *instance;
}

std::shared_ptr<void> load(const std::string& object) {
  std::unique_lock lock(global_mutex(GlobalLock::Loader));
  const auto [address, library] = loader().load(object, kSymbol);
  lock.unlock();
  return {address, [library = library](void*) {
            const std::scoped_lock unloading(global_mutex(GlobalLock::Loader));
            loader().unload(library);
          }};
}

template <Part kPart>
std::int64_t interpreted(const driver::Job* job, char* const* arrays, driver::Piece* piece) {
  try {
    return interpret(static_cast<const Step*>(job)->program, kPart, job->arguments, arrays, *piece);
  } catch (const std::bad_alloc&) {  // Before any write; it must not unwind through the pool.
    return driver::kFailed;
  }
}

driver::Kernel interpreter_for(Part part) {
  if (part == Part::Keys) return interpreted<Part::Keys>;
  return part == Part::Grouped ? interpreted<Part::Grouped> : interpreted<Part::Direct>;
}

/// As a double, since the sizes of a broadcast write can overflow an integer.
double interpreted_time(const Step& step) {
  const auto nodes = static_cast<double>(step.program.statement.nodes.size() + 1);
  return static_cast<double>(step.facts.positions) * static_cast<double>(step.facts.width) * nodes *
             kInterpretedNode +
         kInterpretedCall;
}

std::string describe(const Step& step, Part part, const char* reason) {
  const auto& s = step.program.statement;
  constexpr std::array kActions{"check", "count", "set", "add", "multiply", "min", "max"};
  return text("the ", part_name(part), " kernel of a rank-", s.rank(), " ",
              kActions[static_cast<int>(s.combine)],
              s.writes() ? text(" into ", s.destination.dtype) : "", " with ", s.nodes.size(),
              " nodes, because ", reason);
}

}  // namespace

driver::Kernel find_cpu_kernel(Step& step, Part part, Host& host, bool eager, bool& was_ready) {
  const double time = interpreted_time(step);
  if (tier() == Tier::Interpreter) {
    was_ready = false;
    if (time > kSmallCall) host.will_take_long();
    return interpreter_for(part);
  }
  const auto program = [&] { return program_for(part, step.program); };
  std::shared_ptr<KernelEntry>& entry = step.entries[static_cast<int>(part)];
  if (!entry) {
    std::string key = part == Part::Direct ? signature(step.program) : signature(program());
    key += {'c', static_cast<char>(part)};
    entry = find_kernel(std::move(key));
  }
  void* code = entry->code.load();
  if (code == nullptr) {
    was_ready = false;
    eager = eager || tier() == Tier::Jit;
    // The driver can do without `Deal`, and without `Apply`, which follows it.
    const bool small =
        !eager && (is_interpretable(part) || part == Part::Deal) && time <= kSmallCall;
    if (small && entry->interpreted.fetch_add(static_cast<std::int64_t>(time)) < kCompileTime) {
      return part == Part::Deal ? nullptr : interpreter_for(part);
    }
    host.will_take_long();
    const char* reason = eager   ? "it was asked for at once"
                         : small ? "its small calls have added up"
                                 : "the call is too large to interpret";
    code = build_kernel(
        *entry, {.description = describe(step, part, reason),
                 .toolchain = [] { return cpu::llvm_version() + " " + machine().description(); },
                 .compile = [&] { return machine().compile(program(), part, kSymbol); },
                 .load = load});
  }
  return step.kernels[static_cast<int>(part)] = reinterpret_cast<driver::Kernel>(code);
}

std::string show_cpu_kernel(const Program& program, Part part, Stage stage) {
  const std::scoped_lock lock(global_mutex(GlobalLock::Compiler));
  return machine().show(program_for(part, program), part, stage);
}

std::string describe_cpu() {
  const std::scoped_lock lock(global_mutex(GlobalLock::Compiler));
  return text(machine().cpu(), " with ", machine().features().vector_bytes * 8, "-bit vectors");
}

std::string_view part_name(Part part) { return driver::kPartNames[static_cast<int>(part)]; }

}  // namespace indexjit
