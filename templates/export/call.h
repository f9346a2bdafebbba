// One call of an exported function: its options, its memory and its errors. This is built to
// bitcode with the driver, and the generated entry point calls the functions with C names.
#pragma once

#include "templates/export/options.h"

namespace indexjit::exported {

struct Call {
  indexjit_export_options options;
  int64_t used;  ///< Bytes of the workspace.
  char* held;    ///< A list of the blocks from outside the workspace that last until the call ends.
};

struct Input {
  int64_t slot, bytes;
};

enum class Writes : int64_t { Temporary, Result, InPlace };

/// What a round writes and reads.
struct Operands {
  Writes writes;
  int64_t destination;  ///< Its slot. A temporary's address is put there.
  int64_t bytes;        ///< Of the destination; for a compaction, the most.
  const Input* inputs;  ///< The arrays that might overlap the destination.
  int64_t input_count;
};

inline bool overlaps(const Operands& operands, const Input& input, char* const* arrays) {
  const auto written = reinterpret_cast<uintptr_t>(arrays[operands.destination]);
  const auto read = reinterpret_cast<uintptr_t>(arrays[input.slot]);
  return operands.bytes > 0 && input.bytes > 0 && read < written + operands.bytes &&
         written < read + input.bytes;
}

inline constexpr const char* kChangedIndex = "an index was out of bounds, and has changed since";

/// What an allocation is aligned to, and so what it takes of a workspace is a multiple of.
inline constexpr int64_t kAlignment = 64;

/// Null if there is no room. Blocks are released in the reverse order.
char* allocate(Call& call, int64_t bytes);
void release(Call& call, char* block, int64_t bytes);
/// As `allocate`, for a block that is released when the call ends.
char* hold(Call& call, int64_t bytes);

/// Gives the caller the details, and returns the negative of `status`.
int64_t report(Call& call, int64_t status, const indexjit_export_error& details);
int64_t report_no_memory(Call& call);

// Each of these returns the negative of a status.
extern "C" {
int64_t indexjit_export_begin(Call* call, const indexjit_export_options* options);
int64_t indexjit_export_refuse(Call* call, int64_t status, const char* message);
/// Releases what the call holds, and passes `outcome` on.
int64_t indexjit_export_end(Call* call, int64_t outcome);
}

}  // namespace indexjit::exported
