#include "templates/export/call.h"

#include "templates/cpu/support.h"
#include "templates/cuda/host/launcher.h"

namespace indexjit::exported {
namespace {

/// The address that `malloc` gave lies just before the block.
void*& start_of(char* block) { return reinterpret_cast<void**>(block)[-1]; }

int64_t padding(const void* address) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % kAlignment);
}

}  // namespace

char* allocate(Call& call, int64_t bytes) {
  if (bytes > INT64_MAX / 2) return nullptr;
  if (auto* workspace = static_cast<char*>(call.options.workspace)) {
    const int64_t start = padding(workspace) + call.used;
    if (static_cast<size_t>(start + bytes) > call.options.workspace_size) return nullptr;
    call.used += cpu::round_up(bytes, kAlignment);
    return workspace + start;
  }
  auto* start = static_cast<char*>(__builtin_malloc(bytes + sizeof(void*) + kAlignment));
  if (start == nullptr) return nullptr;
  char* block = start + sizeof(void*) + padding(start + sizeof(void*));
  start_of(block) = start;
  return block;
}

void release(Call& call, char* block, int64_t bytes) {
  if (call.options.workspace == nullptr) return __builtin_free(start_of(block));
  call.used -= cpu::round_up(bytes, kAlignment);
}

Held* hold(Call& call) {
  auto* held = static_cast<Held*>(__builtin_malloc(sizeof(Held)));
  if (held == nullptr) return nullptr;
  *held = {.next = call.held, .memory = nullptr};
  return call.held = held;
}

bool let_go(Call& call, const void* memory) {
  for (Held** link = &call.held; *link != nullptr; link = &(*link)->next) {
    Held* held = *link;
    if (held->memory != memory) continue;
    *link = held->next;
    __builtin_free(held);
    return true;
  }
  return false;
}

int64_t report(Call& call, const executor::Outcome& outcome, const Diagnosis* diagnosis) {
  using Status = executor::Outcome::Status;
  const auto refuse = [&](int64_t status, const char* message) {
    return indexjit_export_refuse(&call, status, message);
  };
  switch (outcome.status) {
    case Status::Ok: return outcome.length;
    case Status::NoMemory:
      return refuse(INDEXJIT_EXPORT_MEMORY_ERROR, call.options.workspace != nullptr
                                                      ? "the workspace is too small"
                                                      : "out of memory");
    case Status::TooLarge: return refuse(INDEXJIT_EXPORT_VALUE_ERROR, cuda::kTooManyKeys);
    case Status::DriverError: return refuse(INDEXJIT_EXPORT_DEVICE_ERROR, "the CUDA driver failed");
    case Status::Failed: break;
  }
  if (diagnosis == nullptr) {
    return refuse(INDEXJIT_EXPORT_INDEX_ERROR, "an index was out of bounds, and has changed since");
  }
  if (call.options.error != nullptr) {
    *call.options.error = {.message = diagnosis->message,
                           .position = outcome.position,
                           .index = static_cast<int64_t>(outcome.index),
                           .axis = diagnosis->axis,
                           .axis_size = diagnosis->axis_size};
  }
  return -diagnosis->status;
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

int64_t indexjit_export_reserve(Call* call, uint64_t bytes) {
  const bool enough = call->options.workspace == nullptr || call->options.workspace_size >= bytes;
  return enough ? 0 : report(*call, executor::kNoMemory, nullptr);
}

int64_t indexjit_export_refuse(Call* call, int64_t status, const char* message) {
  if (call->options.error != nullptr) *call->options.error = {.message = message, .position = -1};
  return -status;
}

}  // namespace indexjit::exported
