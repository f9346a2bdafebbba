// One call of an exported function: its options, its memory and its errors. This is built to
// bitcode with the executor, and the generated entry point calls the functions with C names.
#pragma once

#include "templates/executor/executor.h"
#include "templates/export/options.h"

namespace indexjit::exported {

/// A block from outside the workspace, which the call frees when it ends if not before.
struct Held {
  Held* next;
  void* memory;
};

struct Call {
  indexjit_export_options options;
  int64_t used;  ///< Bytes of the workspace.
  Held* held;
};

/// What to say if a check fails.
struct Diagnosis {
  const char* message;
  int64_t status, axis, axis_size;
};

/// What an allocation is aligned to, and so what it takes of a workspace is a multiple of.
inline constexpr int64_t kAlignment = 64;

/// Null if there is no room. Blocks of a workspace are released in the reverse order.
char* allocate(Call& call, int64_t bytes);
void release(Call& call, char* block, int64_t bytes);

/// Adds an entry, whose memory the caller fills in. Null if there is no room.
Held* hold(Call& call);
/// Takes the entry of this memory off the list, and tells whether there was one.
bool let_go(Call& call, const void* memory);

/// A compaction's length, or 0; or else it gives the caller the details, and returns the negative
/// of a status. `diagnosis` is that of the outcome's check, if it has one.
int64_t report(Call& call, const executor::Outcome& outcome, const Diagnosis* diagnosis);

// Each of these returns the negative of a status.
extern "C" {
int64_t indexjit_export_begin(Call* call, const indexjit_export_options* options);
/// Fails if the caller has given a workspace of fewer bytes.
int64_t indexjit_export_reserve(Call* call, uint64_t bytes);
int64_t indexjit_export_refuse(Call* call, int64_t status, const char* message);
}

}  // namespace indexjit::exported
