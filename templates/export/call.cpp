#include "templates/export/call.h"

#include "templates/driver/support.h"

namespace indexjit::exported {
namespace {

/// Lies just before a block from `malloc`.
struct Prefix {
  void* start;
  char* next_held;
};

Prefix& prefix_of(char* block) { return reinterpret_cast<Prefix*>(block)[-1]; }

int64_t padding(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % kAlignment);
}

}  // namespace

char* allocate(Call& call, int64_t bytes) {
  if (bytes > INT64_MAX / 2) return nullptr;
  if (auto* workspace = static_cast<char*>(call.options.workspace)) {
    const int64_t start = padding(workspace) + call.used;
    if (static_cast<size_t>(start + bytes) > call.options.workspace_size) return nullptr;
    call.used += driver::round_up(bytes, kAlignment);
    return workspace + start;
  }
  auto* start = static_cast<char*>(__builtin_malloc(bytes + sizeof(Prefix) + kAlignment));
  if (start == nullptr) return nullptr;
  char* block = start + sizeof(Prefix) + padding(start + sizeof(Prefix));
  prefix_of(block).start = start;
  return block;
}

void release(Call& call, char* block, int64_t bytes) {
  if (call.options.workspace == nullptr) return __builtin_free(prefix_of(block).start);
  call.used -= driver::round_up(bytes, kAlignment);
}

char* hold(Call& call, int64_t bytes) {
  char* block = allocate(call, bytes);
  if (block != nullptr && call.options.workspace == nullptr) {
    prefix_of(block).next_held = call.held;
    call.held = block;
  }
  return block;
}

int64_t report(Call& call, int64_t status, const indexjit_export_error& details) {
  if (call.options.error != nullptr) *call.options.error = details;
  return -status;
}

int64_t report_no_memory(Call& call) {
  return indexjit_export_refuse(
      &call, INDEXJIT_EXPORT_MEMORY_ERROR,
      call.options.workspace != nullptr ? "the workspace is too small" : "out of memory");
}

int64_t indexjit_export_begin(Call* call, const indexjit_export_options* options) {
  *call = {};
  if (options == nullptr) return 0;
  // A caller built against another version has fewer fields, or more.
  if (options->size >= sizeof *options) {
    call->options = *options;
  } else if (options->size == 0 || options->size % sizeof(void*) != 0) {
    return -INDEXJIT_EXPORT_VALUE_ERROR;
  } else {
    __builtin_memcpy(&call->options, options, options->size);
  }
  if (call->options.threads >= 0) return 0;
  return indexjit_export_refuse(call, INDEXJIT_EXPORT_VALUE_ERROR, "threads can't be negative");
}

int64_t indexjit_export_refuse(Call* call, int64_t status, const char* message) {
  return report(*call, status, {.message = message, .position = -1});
}

int64_t indexjit_export_end(Call* call, int64_t outcome) {
  while (char* block = call->held) {
    call->held = prefix_of(block).next_held;
    __builtin_free(prefix_of(block).start);
  }
  return outcome;
}

}  // namespace indexjit::exported
