// Host memory for results and scratch. Large blocks come from huge pages, and a few freed ones are
// kept for the next call, since faulting a block in costs as much as filling it.
#pragma once

#include <cstddef>
#include <memory>

#include "indexjit/array.h"

namespace indexjit {

/// From this size on, a result is better served from here than by its library's allocator.
inline constexpr std::size_t kLargeBlock = std::size_t{1} << 20;

/// Aligned to 64 bytes; null if there is no memory. Large zeroed blocks are untouched pages.
void* allocate_block(std::size_t bytes, bool zeroed) noexcept;
void release_block(void* block, std::size_t bytes) noexcept;
void drop_recycled_blocks() noexcept;

/// Whether new blocks ask the system for huge pages, as they do by default.
void allow_huge_pages(bool allowed) noexcept;

/// Readies a block from another allocator. A large one becomes as cheap to fill as one of ours.
void adopt_block(void* block, std::size_t bytes, bool zeroed) noexcept;

/// A block from the host's allocator if it has one. Raises `MemoryError` on failure.
std::shared_ptr<void> allocate_shared(const Resources* resources, std::size_t bytes, bool zeroed);

[[noreturn]] void fail_allocation(std::size_t bytes);

}  // namespace indexjit
