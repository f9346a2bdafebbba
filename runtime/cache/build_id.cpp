#include "runtime/cache/build_id.h"

#include <link.h>

#include <cstdint>
#include <span>

/// The linker defines this as the ELF header of the binary being linked.
extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;

namespace indexjit {
namespace {

std::string_view find_in_notes(const char* notes, std::size_t size, std::size_t alignment) {
  const auto padded = [&](std::size_t bytes) { return (bytes + alignment - 1) & -alignment; };
  for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const std::string_view owner(notes + at + sizeof note, note.n_namesz);
    const std::size_t content = padded(at + sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) {
      return {notes + content, note.n_descsz};
    }
    at = padded(content + note.n_descsz);
  }
  return {};
}

}  // namespace

std::string_view build_id() {
  // An integer, since the compiler takes the header for an object that ends where it does.
  const auto start = reinterpret_cast<std::uintptr_t>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const ElfW(Phdr)*>(start + __ehdr_start.e_phoff),
                           __ehdr_start.e_phnum);
  std::uintptr_t bias = start;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) bias = start - segment.p_vaddr;
  }
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const std::string_view id = find_in_notes(reinterpret_cast<const char*>(bias + segment.p_vaddr),
                                              segment.p_memsz, segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return id;
  }
  return {};
}

}  // namespace indexjit
