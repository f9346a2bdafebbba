#include "runtime/system/settings.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ranges>

#include "compiler/ir/error.h"
#include "runtime/system/affinity.h"
#include "runtime/system/files.h"
#include "runtime/system/threads.h"

namespace indexjit {
namespace {

std::atomic<int> chosen_tier{-1};

std::string lower_case(std::string word) {
  for (char& c : word) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c;
  return word;
}

Tier tier_from_environment() {
  const std::string name = lower_case(environment("INDEXJIT_TIER"));
  if (name.empty() || name == "auto") return Tier::Auto;
  if (name == "jit") return Tier::Jit;
  if (name == "interpreter") return Tier::Interpreter;
  fail(ErrorKind::Value, "INDEXJIT_TIER must be auto, jit or interpreter, but is '", name, "'");
}

/// The CPUs that a cgroup's quota amounts to, rounded up; 0 for no quota.
std::int64_t quota_cpus(const std::string& folder, bool unified) {
  auto numbers = read_system_numbers(folder + (unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
  const std::int64_t quota = numbers.empty() ? 0 : numbers.front();
  if (quota <= 0) return 0;
  if (!unified) numbers = read_system_numbers(folder + "/cpu.cfs_period_us");
  const std::int64_t period = numbers.empty() ? 0 : numbers.back();
  return period > 0 ? (quota + period - 1) / period : 0;
}

/// The tightest quota of this process's cgroup and its ancestors, under either version.
std::int64_t cgroup_cpus() {
  std::int64_t tightest = kMaxThreads;
  const std::string groups = read_system_file("/proc/self/cgroup");
  for (const auto& each : std::views::split(groups, '\n')) {
    const std::string line(each.begin(), each.end());
    const bool unified = line.starts_with("0::");
    if (!unified && line.find("cpu,") == std::string::npos &&
        line.find("cpu:") == std::string::npos)
      continue;
    std::string path = line.substr(line.find(':', line.find(':') + 1) + 1);
    if (path == "/") path.clear();
    for (;;) {
      const std::string folder = (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + path;
      if (const std::int64_t cpus = quota_cpus(folder, unified))
        tightest = std::min(tightest, cpus);
      if (path.find('/') == std::string::npos) break;
      path.erase(path.rfind('/'));
    }
  }
  return tightest;
}

/// The limit that launchers such as torchrun and Dask give each of their processes. The variable is
/// not ours, so a value that we can't read is no error. Of a list, the first is the outermost.
std::int64_t openmp_threads() {
  const std::string setting = environment("OMP_NUM_THREADS");
  std::int64_t threads = 0;
  std::from_chars(setting.data(), setting.data() + setting.size(), threads);
  return threads > 0 ? threads : kMaxThreads;
}

}  // namespace

std::string environment(const char* name) {
  const char* raw = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  const std::string value = raw == nullptr ? "" : raw;
  const std::size_t first = value.find_first_not_of(" \t\r\n");
  if (first == std::string::npos) return {};
  return value.substr(first, value.find_last_not_of(" \t\r\n") + 1 - first);
}

Tier tier() {
  if (chosen_tier.load() < 0) chosen_tier = static_cast<int>(tier_from_environment());
  return static_cast<Tier>(chosen_tier.load());
}

void set_tier(Tier tier) {
  chosen_tier = static_cast<int>(tier);
  ++settings_epoch;
}

std::string cpu_level() {
  const std::string level = lower_case(environment("INDEXJIT_CPU"));
  return level.empty() ? "native" : level;
}

int default_threads() {
  if (const std::string setting = environment("INDEXJIT_NUM_THREADS"); !setting.empty()) {
    int threads = 0;
    const char* end = setting.data() + setting.size();
    if (std::from_chars(setting.data(), end, threads).ptr != end || threads < 1 ||
        threads > kMaxThreads) {
      fail(ErrorKind::Value, "INDEXJIT_NUM_THREADS must be a whole number from 1 to ", kMaxThreads,
           ", but is '", setting, "'");
    }
    return threads;
  }
  const std::optional<cpu_set_t> allowed = allowed_cpus();
  const std::int64_t cpus = allowed ? CPU_COUNT(&*allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(
      std::max<std::int64_t>(std::min({cpus, cgroup_cpus(), openmp_threads()}), 1));
}

}  // namespace indexjit
