#include "cli/reports.h"

#include "compiler/ir/error.h"
#include "compiler/llvm/machine.h"
#include "indexjit/indexjit.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cpu/toolchain.h"
#include "runtime/cuda/device.h"
#include "runtime/system/settings.h"

namespace indexjit::cli {
namespace {

std::string describe(DiskUsage usage) {
  return text(usage.entries, usage.entries == 1 ? " entry, " : " entries, ", usage.bytes, " bytes");
}

std::string describe_folder() {
  const std::string folder = disk_cache_folder();
  if (folder.empty()) return "off";
  const std::string problem = DiskCache(folder, DiskCache::Missing::Leave).problem();
  return problem.empty() ? folder : text(folder, " (not in use: ", problem, ")");
}

}  // namespace

std::string version_line() { return "indexjit " INDEXJIT_VERSION; }

std::string report_info() {
  const std::string cpu = describe_cpu();  // First, since it checks INDEXJIT_CPU.
  const cpu::Machine machine("", cpu_level());
  return text(version_line(), "\nLLVM: ", cpu::llvm_version(), "\ntriple: ", machine.triple(),
              "\nCPU: ", cpu, "\nCPU features: ", machine.extensions(),
              "\nthreads: ", get_num_threads(), "\nCUDA: ", describe_cuda(),
              "\ncache folder: ", describe_folder(), "\n");
}

std::string report_cache(bool clear) {
  std::string lines = text("cache folder: ", describe_folder(), "\n");
  if (clear) {
    const DiskUsage before = disk_cache_usage();
    cache_clear(true);
    if (before.entries > 0 && disk_cache_usage().entries >= before.entries) {
      fail(ErrorKind::Runtime, "can't remove the entries in ", disk_cache_folder());
    }
    lines += text("cleared: ", describe(before), "\n");
  }
  return text(lines, "holds: ", describe(disk_cache_usage()),
              "\nlimit: ", describe(kDiskCacheLimit), "\n");
}

}  // namespace indexjit::cli
