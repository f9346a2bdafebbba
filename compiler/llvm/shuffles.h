// Moves between the lanes of vectors, each in the form that suits the target's vector width.
#pragma once

#include <vector>

#include "compiler/llvm/builder.h"

namespace indexjit::cpu {

/// Writes the lanes of `values` that `keep` selects next to each other from `pointer` on, and
/// returns their number. It may write all of a vector's bytes.
Value* append(Builder& b, Value* pointer, Value* values, Value* keep);

/// A table of up to 256 bytes, in vectors.
using ByteTable = std::vector<Value*>;
inline constexpr int kByteLookupLanes = 64;

/// Whether `look_up_bytes` beats a load for each index, when those have `index_size` bytes.
bool looks_up_bytes_faster(const Features& features, std::int64_t index_size);
ByteTable load_byte_table(Builder& b, Value* table, Value* size);
/// `indices` has `kByteLookupLanes` integers.
Value* look_up_bytes(Builder& b, const ByteTable& table, Value* indices);

/// The bytes that are transposed as a unit each way, whatever the vector width.
inline constexpr int kSquareBytes = 16;

/// Transposes, apart from each other, the squares that are made of the same `kSquareBytes` of each
/// vector. There are as many vectors as that has lanes.
std::vector<Value*> transpose_squares(Builder& b, std::vector<Value*> vectors);
/// Transposes vectors as if each `kSquareBytes` of them were one lane. There are as many vectors as
/// each has such parts.
std::vector<Value*> transpose_parts(Builder& b, std::vector<Value*> vectors);

}  // namespace indexjit::cpu
