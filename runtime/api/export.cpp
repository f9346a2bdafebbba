// Checks an export's options, has the compiler build it, and writes its files.
#include "runtime/api/export.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "compiler/export/c_names.h"
#include "compiler/export/describe.h"
#include "compiler/export/header.h"
#include "compiler/ir/error.h"
#include "compiler/llvm/export/library.h"
#include "runtime/api/internals.h"
#include "runtime/call/routine.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/system/locks.h"
#include "runtime/system/settings.h"
#include "runtime/system/threads.h"

namespace indexjit {
namespace {

namespace fs = std::filesystem;

exported::Blueprint draw_up(std::string_view text, const std::vector<std::string>& argument_types,
                            const ExportOptions& options) {
  if (options.target == DeviceType::Cpu && !options.arch.empty()) {
    fail(ErrorKind::Value, "arch names a GPU, so it needs the target 'cuda'");
  }
  const PlanOptions& plan = options.plan;
  exported::Specification specification{
      .text = std::string(text),
      .rules = Internals::rules(plan),
      .preferences = {.ordered = plan.ordered, .duplicates = plan.duplicates},
      .copy = plan.copy,
      .for_cpu = options.target == DeviceType::Cpu,
      .argument_types = argument_types};
  if (Internals::has_fill(plan)) {
    specification.fill = type_of(Internals::operand(plan.fill_value));
  }
  return exported::draw_up(specification);
}

/// Any other CPU keeps the typical tuning.
void tune_for(const cpu::Machine& machine, exported::Blueprint& blueprint) {
  if (machine.cpu() == "znver4") blueprint.preferences.tuning.prefetch_style = cpu::kL2Prefetches;
}

/// 80 for "sm_80". Whether there is such a GPU is for NVRTC to say.
int architecture_of(const ExportOptions& options) {
  const std::string name = options.arch.empty() ? "sm_80" : options.arch;
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!name.starts_with("sm_") || name.size() < 5 || name.size() > 6 ||
      !std::ranges::all_of(name.substr(3), is_digit)) {
    fail(ErrorKind::Value, "arch must be sm_ and a number, such as sm_90, but got '", name, "'");
  }
  return std::stoi(name.substr(3));
}

/// A file that appears whole or not at all, so that a build never sees half of one.
class PendingFile {
 public:
  PendingFile(fs::path path, const std::string& contents)
      : path_(std::move(path)), draft_(path_.string() + text(".", thread_id(), ".part")) {
    errno = 0;
    std::ofstream stream(draft_, std::ios::binary);
    stream << contents;
    stream.close();
    if (!stream) give_up({errno, std::generic_category()});
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() { unlink(draft_.c_str()); }

  void publish() const {
    std::error_code error;
    fs::rename(draft_, path_, error);
    if (error) give_up(error);
  }

 private:
  [[noreturn]] void give_up(std::error_code error) const {
    unlink(draft_.c_str());
    fail(ErrorKind::Runtime, "can't write ", path_.string(), ": ", error.message());
  }

  fs::path path_, draft_;
};

}  // namespace

void export_plan(std::string_view source, std::string_view name,
                 const std::vector<std::string>& argument_types, const std::string& folder,
                 const ExportOptions& options) {
  const std::string symbol = exported::function_name(name);
  if (folder.empty() || folder.find('\0') != std::string::npos) {
    fail(ErrorKind::Value, "the folder must be a path; '.' is the current one");
  }
  exported::Blueprint blueprint = draw_up(source, argument_types, options);

  std::optional<Compiling> compiling(std::in_place);
  cpu::Machine machine(options.triple, options.cpu);
  tune_for(machine, blueprint);
  const bool on_cuda = options.target == DeviceType::Cuda;
  const int architecture = architecture_of(options);
  const auto to_cubin = [&](const std::string& kernels) {
    return cuda::compile(kernels, architecture).binary;
  };
  const std::string library =
      on_cuda ? exported::build_cuda_library(blueprint, symbol, machine, to_cubin)
              : exported::build_cpu_library(blueprint, symbol, machine);
  const std::string target =
      text(machine.triple(), ", ",
           on_cuda ? text("CUDA on sm_", architecture) : exported::describe_machine(machine));
  compiling.reset();

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(ErrorKind::Runtime, "can't create the folder ", folder, ": ", error.message());
  const PendingFile header(fs::path(folder) / text(name, ".h"),
                           exported::write_header(blueprint, symbol, options.target, target));
  const PendingFile archive(fs::path(folder) / text("lib", name, ".a"), library);
  archive.publish();
  header.publish();
}

std::string explain_types(std::string_view source, const std::vector<std::string>& argument_types,
                          Stage stage, const ExportOptions& options) {
  exported::Blueprint blueprint = draw_up(source, argument_types, options);
  if (options.target == DeviceType::Cuda) {
    const int architecture = architecture_of(options);
    return exported::explain_for_cuda(blueprint, stage, architecture, [&](const std::string& code) {
      return cuda::compile(code, architecture).annotated_ptx();
    });
  }
  const bool as_jit = options.cpu.empty() && options.triple.empty();
  const Compiling compiling;
  cpu::Machine machine(options.triple, as_jit ? cpu_level() : options.cpu);
  tune_for(machine, blueprint);
  return exported::explain_for_cpu(blueprint, stage, machine);
}

}  // namespace indexjit
