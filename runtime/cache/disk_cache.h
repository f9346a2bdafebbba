// Kernel binaries on disk, shared between processes. No fault here is an error: it costs a compile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace indexjit {

struct DiskUsage {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

/// The count keeps a scan of the folder to about the time of one compile.
inline constexpr DiskUsage kDiskCacheLimit{.entries = 4096, .bytes = std::uint64_t{128} << 20};

/// An open cache folder. It touches only the files there whose names it could have made.
class DiskCache {
 public:
  enum class Missing : std::uint8_t { Leave, Create };

  /// If the folder is unusable, or `folder` is empty, every operation does nothing.
  DiskCache(const std::string& folder, Missing missing);
  ~DiskCache();
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  /// Why the folder can't be used or the last `store` failed; empty if neither.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  /// Replaces the key's entry atomically.
  void store(std::string_view key, std::string_view binary);
  /// Past either limit, removes the least recently used entries, down to three quarters of both.
  void trim(DiskUsage limit) const;
  void clear() const { trim({}); }
  [[nodiscard]] DiskUsage usage() const;

 private:
  int folder_ = -1;
  std::string problem_;
};

/// INDEXJIT_CACHE_DIR, or `indexjit` under the XDG cache folder. Empty if the cache is off.
std::string disk_cache_folder();
/// What that folder holds.
DiskUsage disk_cache_usage();

}  // namespace indexjit
