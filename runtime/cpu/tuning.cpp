#include "runtime/cpu/tuning.h"

#include <sched.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/ir/error.h"
#include "runtime/system/files.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

using cpu::Tuning;

/// Linux knows the caches that this very core reaches, where `sysconf` sums up a whole socket's.
Tuning with_own_caches() {
  Tuning found;
  const std::string caches =
      text("/sys/devices/system/cpu/cpu", std::max(sched_getcpu(), 0), "/cache/index");
  const auto number = [&](int index, const char* file) {
    const auto numbers = read_system_numbers(text(caches, index, file));
    return numbers.empty() ? 0 : numbers.front();
  };
  // The first two are usually those of level 1, and each file read delays a process's first call.
  const int first = number(2, "/level") == 2 ? 2 : 0;
  for (int index = first;; ++index) {
    const std::int64_t level = index == 2 && first == 2 ? 2 : number(index, "/level");
    if (level == 0) return found;
    const std::int64_t kibibytes = level < 2 ? 0 : number(index, "/size");
    if (kibibytes <= 0) continue;
    if (level == 2) found.core_cache = kibibytes << 10;
    // A larger one is shared with so many cores that a job can't count on more of it.
    if (level > 2) found.shared_cache = std::min(kibibytes << 10, std::int64_t{96} << 20);
  }
}

#ifdef __x86_64__
/// For one of AMD's cores. Family 0x19 also has Zen 3, in the other ranges of models.
bool is_zen_4(unsigned version) {
  const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
  const unsigned range = version >> 16 & 0xf;
  return family == 0x19 && (range == 1 || range >= 6);
}

/// The system must also save the registers.
[[gnu::target("xsave")]] bool has_avx(unsigned features) {
  constexpr unsigned kNeeded = bit_AVX | bit_OSXSAVE;
  constexpr unsigned kVectorStates = 6;
  return (features & kNeeded) == kNeeded &&
         (__builtin_ia32_xgetbv(0) & kVectorStates) == kVectorStates;
}
#endif

Tuning read_machine() {
  Tuning found = with_own_caches();
#ifdef __x86_64__
  // `__builtin_cpu_is` would ask for all features, as the library loads.
  unsigned vendor = 0;
  __get_cpuid_max(0, &vendor);
  std::array<unsigned, 4> basics{};
  __cpuid(1, basics[0], basics[1], basics[2], basics[3]);
  if (has_avx(basics[2])) found.streamed_store_bytes = 32;
  if (vendor == signature_AMD_ebx) {
    found.prefetch_style = cpu::kAmdPrefetches;
    found.streamed_bytes = INT64_MAX;  // Its shared cache takes stores far faster than memory does.
    found.buffered_bytes = found.shared_cache / 4 * 5;
    if (is_zen_4(basics[0])) {
      found.prefetch_style = cpu::kL2Prefetches;
      // An owner's scan hides behind its misses, and buckets spare it fewer waits.
      found.scan_cost = 400;
      found.deal_cost = 2400;
    }
  }
#endif
  return found;
}

Tuning& own_tuning() {
  static Tuning own = read_machine();
  return own;
}

struct Field {
  std::string_view name;
  std::int64_t Tuning::* member;
};

constexpr std::array kFields{
    Field{"core_cache", &Tuning::core_cache},
    Field{"shared_cache", &Tuning::shared_cache},
    Field{"elements_ahead", &Tuning::elements_ahead},
    Field{"narrow_rows_ahead", &Tuning::narrow_rows_ahead},
    Field{"row_bytes_ahead", &Tuning::row_bytes_ahead},
    Field{"stream_bytes_ahead", &Tuning::stream_bytes_ahead},
    Field{"prefetch_style", &Tuning::prefetch_style},
    Field{"streamed_bytes", &Tuning::streamed_bytes},
    Field{"buffered_bytes", &Tuning::buffered_bytes},
    Field{"streamed_store_bytes", &Tuning::streamed_store_bytes},
    Field{"pieces_per_thread", &Tuning::pieces_per_thread},
    Field{"round_bytes", &Tuning::round_bytes},
    Field{"learned_segments", &Tuning::learned_segments},
    Field{"piece_cost", &Tuning::piece_cost},
    Field{"raced_cost", &Tuning::raced_cost},
    Field{"phase_cost", &Tuning::phase_cost},
    Field{"write_cost", &Tuning::write_cost},
    Field{"shared_miss_cost", &Tuning::shared_miss_cost},
    Field{"memory_miss_cost", &Tuning::memory_miss_cost},
    Field{"check_cost", &Tuning::check_cost},
    Field{"scan_cost", &Tuning::scan_cost},
    Field{"pass_cost", &Tuning::pass_cost},
    Field{"mark_cost", &Tuning::mark_cost},
    Field{"deal_cost", &Tuning::deal_cost},
    Field{"list_cost", &Tuning::list_cost},
    Field{"skip_cost", &Tuning::skip_cost},
    Field{"band_cost", &Tuning::band_cost},
    Field{"mispredicted_cost", &Tuning::mispredicted_cost},
};
static_assert(kFields.size() * sizeof(std::int64_t) == sizeof(Tuning));

}  // namespace

const Tuning& tuning() { return own_tuning(); }

std::int64_t retune(std::string_view field, std::int64_t value) {
  const auto* found = std::ranges::find(kFields, field, &Field::name);
  if (found == kFields.end()) fail(ErrorKind::Value, "the tuning has no field '", field, "'");
  if (value < 1) fail(ErrorKind::Value, field, " must be positive, but got ", value);
  ++settings_epoch;
  return std::exchange(own_tuning().*found->member, value);
}

void force_strategy(std::string_view name) {
  const auto* found = std::ranges::find(cpu::kStrategies, name, &cpu::StrategyRow::name);
  if (found == std::end(cpu::kStrategies) && !name.empty()) {
    fail(ErrorKind::Value, "there is no strategy '", name, "'");
  }
  forced_strategy = name.empty() ? 0 : std::int64_t{1} << (found - cpu::kStrategies);
}

}  // namespace indexjit
