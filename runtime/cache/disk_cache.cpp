// An entry is a checksum of the rest, the key's length, the key and the binary. The checksum also
// catches an entry torn by a crash, so a write need not wait for the disk.
#include "runtime/cache/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "runtime/system/settings.h"
#include "runtime/system/threads.h"

namespace indexjit {
namespace {

using Word = std::uint64_t;

constexpr std::string_view kDigits = "0123456789abcdef";
constexpr std::size_t kNameDigits = 2 * sizeof(Word);
constexpr std::string_view kFinished = ".kernel";
constexpr std::string_view kUnfinished = ".partial";
/// Larger files are not read, and so not written.
constexpr std::size_t kMaxEntryBytes = std::size_t{8} << 20;
/// A load marks its entry as used, for `trim`. That is a write, which workers that start together
/// need not all repeat.
constexpr std::time_t kMarkSeconds = 60;

Word hash(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::string bytes_of(Word word) { return {reinterpret_cast<const char*>(&word), sizeof word}; }

std::string file_name(Word number, std::string_view ending) {
  std::string name(kNameDigits, '0');
  for (std::size_t at = kNameDigits; at-- > 0; number >>= 4) name[at] = kDigits[number & 15];
  return name.append(ending);
}

bool is_our_name(std::string_view name) {
  return name.find_first_not_of(kDigits) == kNameDigits &&
         (name.substr(kNameDigits) == kFinished || name.substr(kNameDigits) == kUnfinished);
}

std::string last_error() { return std::generic_category().message(errno); }

/// Entries are machine code, so whoever can write them can run anything as this user. A group with
/// the user's own number is, by convention, the user alone.
bool is_private(const struct stat& status) {
  if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH) != 0) return false;
  return (status.st_mode & S_IWGRP) == 0 ||
         (status.st_gid == status.st_uid && status.st_gid == getegid());
}

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

class File {
 public:
  /// Without O_NONBLOCK, a named pipe in an entry's place would hang the call.
  File(int folder, const std::string& name, int flags)
      : descriptor(openat(folder, name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
                          S_IRUSR | S_IWUSR)) {}
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  /// Repeats `read` or `write` until it has moved all of `bytes`.
  bool transfer(auto operation, auto& bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t moved = operation(descriptor, bytes.data() + done, bytes.size() - done);
      if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
      if (moved > 0) done += moved;
    }
    return true;
  }

  const int descriptor;
};

/// Writing past the limit on file size would end the process with a signal.
std::size_t largest_entry() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return kMaxEntryBytes;
  return std::min<rlim_t>(limit.rlim_cur, kMaxEntryBytes);
}

struct Listed {
  std::pair<std::int64_t, std::int64_t> used;  ///< Seconds and nanoseconds.
  std::uint64_t bytes;
  std::string name;
};

/// Includes unfinished entries, so that those of a killed process age out with the rest.
std::vector<Listed> list(int folder) {
  std::vector<Listed> files;
  const int own = folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0) return files;
  const std::unique_ptr<DIR, decltype([](DIR* open) { closedir(open); })> listing(fdopendir(own));
  if (!listing) {
    close(own);
    return files;
  }
  while (const dirent* file = readdir(listing.get())) {  // NOLINT(concurrency-mt-unsafe): unshared.
    struct stat status{};
    if (is_our_name(file->d_name) &&
        fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                       static_cast<std::uint64_t>(status.st_size),
                       file->d_name});
    }
  }
  return files;
}

DiskUsage total(const std::vector<Listed>& files) {
  DiskUsage usage{.entries = files.size()};
  for (const Listed& file : files) usage.bytes += file.bytes;
  return usage;
}

}  // namespace

DiskCache::DiskCache(const std::string& folder, Missing missing) {
  if (folder.empty()) return;
  const auto open_folder = [&] { return open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC); };
  folder_ = open_folder();
  if (folder_ < 0 && errno == ENOENT) {
    if (missing == Missing::Leave) return;
    make_folders(folder);
    const int cause = errno;
    folder_ = open_folder();
    errno = cause;
  }
  struct stat status{};
  if (folder_ < 0) {
    problem_ = last_error();
  } else if (fstat(folder_, &status) != 0 || !is_private(status)) {
    close(std::exchange(folder_, -1));
    problem_ = "another user owns it or can write to it";
  }
}

DiskCache::~DiskCache() {
  if (folder_ >= 0) close(folder_);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_ < 0) return {};
  const File file(folder_, file_name(hash(key), kFinished), O_RDONLY);
  const std::string heading = bytes_of(key.size()).append(key);
  struct stat status{};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      !is_private(status)) {
    return {};
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size < sizeof(Word) + heading.size() || size > kMaxEntryBytes) return {};
  std::string entry(size, '\0');
  if (!file.transfer(read, entry)) return {};
  const std::string_view body = std::string_view(entry).substr(sizeof(Word));
  if (!entry.starts_with(bytes_of(hash(body))) || !body.starts_with(heading)) return {};
  const std::time_t now = std::time(nullptr);
  if (status.st_mtim.tv_sec < now - kMarkSeconds || status.st_mtim.tv_sec > now)
    futimens(file.descriptor, nullptr);
  entry.erase(0, sizeof(Word) + heading.size());
  return entry;
}

void DiskCache::store(std::string_view key, std::string_view binary) {
  if (folder_ < 0) return;
  const std::string body = bytes_of(key.size()).append(key).append(binary);
  const std::string entry = bytes_of(hash(body)) + body;
  if (entry.size() > largest_entry()) {
    problem_ = "the kernel is too large for a file";
    return;
  }
  // Processes in different containers can have one id, so the time is part of the name.
  const Word now = std::chrono::system_clock::now().time_since_epoch().count();
  const std::string partial = file_name(hash(bytes_of(thread_id()) + bytes_of(now)), kUnfinished);
  const std::string finished = file_name(hash(key), kFinished);
  const File file(folder_, partial, O_WRONLY | O_CREAT | O_EXCL);
  const bool stored = file.descriptor >= 0 && file.transfer(write, entry) &&
                      renameat(folder_, partial.c_str(), folder_, finished.c_str()) == 0;
  problem_ = stored ? "" : last_error();
  if (!stored && file.descriptor >= 0) unlinkat(folder_, partial.c_str(), 0);
}

void DiskCache::trim(DiskUsage limit) const {
  std::vector<Listed> files = list(folder_);
  DiskUsage left = total(files);
  if (left.entries <= limit.entries && left.bytes <= limit.bytes) return;
  std::ranges::sort(files, {}, &Listed::used);
  for (const Listed& file : files) {
    if (left.entries <= limit.entries * 3 / 4 && left.bytes <= limit.bytes * 3 / 4) return;
    unlinkat(folder_, file.name.c_str(), 0);
    left = {left.entries - 1, left.bytes - file.bytes};
  }
}

DiskUsage DiskCache::usage() const { return total(list(folder_)); }

std::string disk_cache_folder() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): we never set any.
  if (std::getenv("INDEXJIT_CACHE_DIR") != nullptr) return environment("INDEXJIT_CACHE_DIR");
  // The XDG specification has relative paths ignored.
  if (const std::string xdg = environment("XDG_CACHE_HOME"); xdg.starts_with('/')) {
    return xdg + "/indexjit";
  }
  const std::string home = environment("HOME");
  return home.starts_with('/') ? home + "/.cache/indexjit" : "";
}

DiskUsage disk_cache_usage() {
  return DiskCache(disk_cache_folder(), DiskCache::Missing::Leave).usage();
}

}  // namespace indexjit
