#include "runtime/system/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "compiler/ir/error.h"
#include "runtime/system/locks.h"

namespace indexjit {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// Bounds on the memory that is kept from the system after its user has freed it.
constexpr std::size_t kMaxRecycledBytes = std::size_t{256} << 20;
constexpr std::size_t kMaxRecycledBlocks = 8;

struct Block {
  void* start;
  std::size_t bytes;
};

// Oldest first. Guarded by GlobalLock::Memory.
std::array<Block, kMaxRecycledBlocks> recycled;
std::size_t recycled_count = 0;
std::size_t recycled_bytes = 0;

std::atomic<bool> huge_pages{true};

/// In steps of at most a sixteenth, so that blocks of like size can be swapped and waste little.
/// The least step is 64 KiB, which is a whole number of pages on every system.
std::size_t mapped_size(std::size_t bytes) {
  const std::size_t step = std::bit_floor(bytes) / 16;
  return (bytes + step - 1) / step * step;
}

void ask_for_huge_pages(void* start, std::size_t bytes) {
  if (bytes > 0 && huge_pages.load(std::memory_order_relaxed)) madvise(start, bytes, MADV_HUGEPAGE);
}

Block take_recycled(std::size_t at) {
  const Block block = recycled[at];
  std::shift_left(recycled.begin() + at, recycled.begin() + recycled_count--, 1);
  recycled_bytes -= block.bytes;
  return block;
}

/// The smallest recycled block that is large enough, cut to size. One of twice the size or more is
/// left for a caller who needs it.
void* reuse(std::size_t bytes) {
  const std::scoped_lock lock(global_mutex(GlobalLock::Memory));
  std::size_t best = recycled_count;
  std::size_t least_excess = bytes;
  for (std::size_t at = recycled_count; at-- > 0;) {
    if (recycled[at].bytes < bytes || recycled[at].bytes - bytes >= least_excess) continue;
    best = at;
    least_excess = recycled[at].bytes - bytes;
  }
  if (best == recycled_count) return nullptr;
  char* start = static_cast<char*>(take_recycled(best).start);
  if (least_excess > 0) munmap(start + bytes, least_excess);
  return start;
}

void* map_pages(std::size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePage;
  char* start = static_cast<char*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(start + bytes, kHugePage - before);
  ask_for_huge_pages(start, bytes / kHugePage * kHugePage);
  return start;
}

}  // namespace

void* allocate_block(std::size_t bytes, bool zeroed) noexcept {
  if (bytes < kLargeBlock) {
    void* block = std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment);
    return block != nullptr && zeroed ? std::memset(block, 0, bytes) : block;
  }
  if (bytes > PTRDIFF_MAX) return nullptr;
  bytes = mapped_size(bytes);
  if (void* block = zeroed ? nullptr : reuse(bytes)) return block;
  if (void* block = map_pages(bytes)) return block;
  drop_recycled_blocks();
  return map_pages(bytes);
}

void release_block(void* block, std::size_t bytes) noexcept {
  if (bytes < kLargeBlock) return std::free(block);
  bytes = mapped_size(bytes);
  if (bytes > kMaxRecycledBytes) {
    munmap(block, bytes);
    return;
  }
  const std::scoped_lock lock(global_mutex(GlobalLock::Memory));
  while (recycled_count == kMaxRecycledBlocks || recycled_bytes + bytes > kMaxRecycledBytes) {
    const Block oldest = take_recycled(0);
    munmap(oldest.start, oldest.bytes);
  }
  recycled[recycled_count++] = {block, bytes};
  recycled_bytes += bytes;
}

void drop_recycled_blocks() noexcept {
  const std::scoped_lock lock(global_mutex(GlobalLock::Memory));
  while (recycled_count > 0) {
    const Block block = take_recycled(0);
    munmap(block.start, block.bytes);
  }
}

void allow_huge_pages(bool allowed) noexcept {
  if (huge_pages.exchange(allowed) != allowed) drop_recycled_blocks();
}

[[gnu::hot]] void adopt_block(void* block, std::size_t bytes, bool zeroed) noexcept {
  if (bytes < 2 * kHugePage) {  // It may hold no whole one.
    std::fill_n(static_cast<char*>(block), zeroed ? bytes : 0, 0);
    return;
  }
  // Up to here even a sparse write touches most huge pages, which the system then has to clear.
  constexpr std::size_t kMaxCleared = std::size_t{32} << 20;
  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(block) % page;
  char* pages = static_cast<char*>(block) + before;
  const std::size_t whole = (bytes - before) / page * page;
  ask_for_huge_pages(pages, whole);
  if (!zeroed) return;
  *pages = 1;  // Only private memory comes back as zeros, and this tells whether it did.
  if (bytes <= kMaxCleared || madvise(pages, whole, MADV_DONTNEED) != 0 ||
      *static_cast<volatile char*>(pages) != 0) {
    std::memset(block, 0, bytes);
    return;
  }
  std::memset(block, 0, before);
  std::memset(pages + whole, 0, bytes - before - whole);
}

std::shared_ptr<void> allocate_shared(const Resources* resources, std::size_t bytes, bool zeroed) {
  if (resources == nullptr || resources->allocate == nullptr) {
    void* block = allocate_block(bytes, zeroed);
    if (block == nullptr) fail_allocation(bytes);
    return {block, [bytes](void* memory) { release_block(memory, bytes); }};
  }
  bytes = std::max<std::size_t>(bytes, 1);
  void* block = resources->allocate(resources->user, bytes, {});
  if (block == nullptr) fail_allocation(bytes);
  if (zeroed) std::memset(block, 0, bytes);
  return {block, [bytes, release = resources->release, user = resources->user](void* memory) {
            if (release != nullptr) release(user, memory, bytes, {});
          }};
}

void fail_allocation(std::size_t bytes) {
  fail(ErrorKind::Memory, "could not allocate ", bytes, " bytes");
}

}  // namespace indexjit
