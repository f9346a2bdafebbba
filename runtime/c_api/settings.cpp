// The C API's settings: the cache, threads, the log and deferred errors.
#include "runtime/c_api/boundary.h"

using namespace indexjit;
using namespace indexjit::c_api;

indexjit_status indexjit_cache_info(indexjit_cache_counts* counts) {
  return guarded([&] {
    const CacheInfo info = cache_info();
    *required(counts, "counts") = {info.hits, info.compiles, info.disk_hits, info.kernels};
  });
}

indexjit_status indexjit_cache_clear(int32_t disk) {
  return guarded([&] { cache_clear(disk != 0); });
}

indexjit_status indexjit_deferred_errors_begin() { return guarded(detail::begin_deferred_errors); }

indexjit_status indexjit_deferred_errors_end() { return guarded(detail::end_deferred_errors); }

indexjit_status indexjit_set_num_threads(int32_t threads) {
  return guarded([&] { set_num_threads(threads); });
}

indexjit_status indexjit_get_num_threads(int32_t* threads) {
  return guarded([&] { *required(threads, "threads") = get_num_threads(); });
}

indexjit_status indexjit_set_log_sink(indexjit_log_sink sink, void* user, int32_t level) {
  static constexpr std::array kLevels{LogLevel::Debug, LogLevel::Info, LogLevel::Warning};
  return guarded([&] {
    const LogLevel lowest = choice(level, kLevels, "level");
    if (sink == nullptr) return set_log_sink(nullptr);
    set_log_sink(
        [sink, user](LogLevel own, const char* message) {
          sink(user, static_cast<int32_t>(std::ranges::find(kLevels, own) - kLevels.begin()),
               message);
        },
        lowest);
  });
}
