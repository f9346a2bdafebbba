// Maps the library's zeroed variables at once as it loads. LLVM's constructors write to nearly all
// of their pages, and would otherwise take a fault for each.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, *-avoid-c-arrays): the linker's names.
extern "C" [[gnu::visibility("hidden")]] char __bss_start[], _end[];
// NOLINTEND(*-reserved-identifier, *-identifier-naming, *-avoid-c-arrays)

namespace {

constexpr int kPopulateForWriting = 23;  // Linux 5.14's MADV_POPULATE_WRITE; older ones refuse it.

[[gnu::constructor(101)]] void map_variables() {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  char* first = __bss_start - reinterpret_cast<std::uintptr_t>(__bss_start) % page;
  madvise(first, _end - first, kPopulateForWriting);
}

}  // namespace
