// Moves a block between rows, one for each position, and an array that is contiguous along the
// positions.
#pragma once

#include "compiler/llvm/builder.h"
#include "compiler/passes/tiles.h"

namespace indexjit::cpu {

/// A long block suits an array whose columns lie a high power of two apart.
constexpr int block_positions(bool is_long) { return kBlockPositions * (is_long ? 4 : 1); }

/// The block's first column in the row of `position + later`.
using RowStart = llvm::function_ref<Value*(Value* position, int later)>;

struct Transposition {
  Builder& b;
  int size;  ///< Of an item.
  bool to_array;
  RowStart row;
  Value* array;
  Value* stride;  ///< Bytes from one column to the next in the array.
  Value* positions;
  Value* columns;
  Value* prefetches;  ///< Whether to fetch the array ahead,
  bool fetches_rows;  ///< and then the rows too.
  bool is_long;
  bool is_crowded;  ///< The array is written, and its columns share a few sets of the cache.
};

/// Some items may be moved twice.
void move_block(const Transposition& block);

}  // namespace indexjit::cpu
