#include "runtime/cpu/toolchain.h"

#include <sys/mman.h>

#include <cerrno>

#include "compiler/export/describe.h"
#include "compiler/ir/error.h"
#include "compiler/llvm/loader.h"
#include "compiler/llvm/machine.h"
#include "compiler/passes/lower.h"
#include "runtime/system/locks.h"
#include "runtime/system/log.h"
#include "runtime/system/memory.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

constexpr const char* kSymbol = "indexjit_kernel";

std::atomic<bool> new_code_refused{false};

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

std::unique_ptr<cpu::Machine> machine_for(const std::string& level) {
  std::unique_ptr<cpu::Machine> machine;
  try {
    machine = std::make_unique<cpu::Machine>("", level);
  } catch (const Error& error) {
    if (level == "native") throw;
    fail(error.kind(), "INDEXJIT_CPU: ", error.what());
  }
  if (level != "native" && !machine->runs_on_host()) {
    fail(ErrorKind::Value, "INDEXJIT_CPU is '", level,
         "', which needs instructions that this CPU lacks");
  }
  return machine;
}

/// Calls `use` with a machine that no other thread has meanwhile. Making one takes a good part of a
/// compile, so they are kept, and never destroyed, since threads may run during exit.
std::string with_machine(auto use) {
  struct Pool {
    std::string level;  ///< The first machine's, so that a later change of the setting mixes none.
    std::vector<std::unique_ptr<cpu::Machine>> idle;
  };
  static Pool* pool = nullptr;
  const Compiling compiling;
  require_room_to_compile();
  std::unique_ptr<cpu::Machine> machine;
  std::unique_lock lock(global_mutex(GlobalLock::Loader));
  if (pool == nullptr) pool = new Pool;
  if (!pool->idle.empty()) {
    machine = std::move(pool->idle.back());
    pool->idle.pop_back();
  }
  const std::string level = pool->level.empty() ? cpu_level() : pool->level;
  lock.unlock();
  if (!machine) machine = machine_for(level);
  std::string result = use(*machine);
  lock.lock();
  pool->level = level;
  pool->idle.push_back(std::move(machine));
  return result;
}

/// Kept without a lock, which a fork could leave held, and never destroyed.
std::string toolchain() {
  static std::atomic<const std::string*> known{nullptr};
  if (const std::string* name = known) return *name;
  auto name = std::make_unique<const std::string>(with_machine([](const cpu::Machine& machine) {
    return cpu::llvm_version() + " " + machine.description();
  }));
  const std::string* first = nullptr;
  return known.compare_exchange_strong(first, name.get()) ? *name.release() : *first;
}

/// The caller holds GlobalLock::Loader.
cpu::Loader& loader() {
  static cpu::Loader* instance = nullptr;
  if (instance == nullptr) instance = new cpu::Loader;
  return *instance;
}

std::shared_ptr<void> load(const std::string& object) {
  std::unique_lock lock(global_mutex(GlobalLock::Loader));
  const auto [address, allocation] = loader().load(object, kSymbol);
  lock.unlock();
  return {address, [allocation = allocation](void*) {
            const std::scoped_lock unloading(global_mutex(GlobalLock::Loader));
            loader().unload(allocation);
          }};
}

}  // namespace

KernelRecipe cpu_recipe(Program program, cpu::Part part, std::string description) {
  return {.description = std::move(description),
          .toolchain = toolchain,
          .compile =
              [program = std::move(program), part] {
                return with_machine(
                    [&](cpu::Machine& machine) { return machine.compile(program, part, kSymbol); });
              },
          .load = load};
}

bool can_run_new_code() {
  constexpr std::size_t kPage = 4096;
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return true;  // Compiling reports the lack of memory.
  const bool refused = mprotect(page, kPage, PROT_READ | PROT_EXEC) != 0 && errno != ENOMEM;
  munmap(page, kPage);
  if (refused && !new_code_refused.exchange(true)) {
    log(LogLevel::Warning,
        "this process may not make memory executable, so new CPU kernels run in the interpreter, "
        "which is far slower; exported kernels need no such memory");
  }
  return !refused;
}

bool was_new_code_refused() { return new_code_refused; }

std::string show_cpu_kernel(const Program& program, cpu::Part part, Stage stage) {
  return with_machine(
      [&](cpu::Machine& machine) { return machine.show(program_for(part, program), part, stage); });
}

std::string describe_cpu() { return with_machine(exported::describe_machine); }

}  // namespace indexjit
