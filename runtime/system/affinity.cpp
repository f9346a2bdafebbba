#include "runtime/system/affinity.h"

#include <algorithm>
#include <array>
#include <vector>

#include "runtime/system/openmp.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

std::vector<cpu_set_t> openmp_places() {
  // Without these nothing is bound, and asking would start some runtimes.
  constexpr std::array kBinding{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  if (std::ranges::all_of(kBinding, [](const char* name) { return environment(name).empty(); }))
    return {};
  auto* count_places = openmp<int()>("omp_get_num_places");
  auto* count_cpus = openmp<int(int)>("omp_get_place_num_procs");
  auto* list_cpus = openmp<void(int, int*)>("omp_get_place_proc_ids");
  if (count_places == nullptr || count_cpus == nullptr || list_cpus == nullptr) return {};
  std::vector<cpu_set_t> places(count_places());
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(count_cpus(place));
    list_cpus(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

}  // namespace

std::optional<cpu_set_t> allowed_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::nullopt;
  const std::vector<cpu_set_t> places = openmp_places();
  const auto is_own = [&](const cpu_set_t& place) { return CPU_EQUAL(&place, &allowed); };
  if (std::ranges::none_of(places, is_own)) return allowed;
  for (const cpu_set_t& place : places) CPU_OR(&allowed, &allowed, &place);
  return allowed;
}

}  // namespace indexjit
