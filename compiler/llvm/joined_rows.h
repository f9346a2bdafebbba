// Works on the narrow rows of several positions in one vector, such as four pixels of three
// channels. Each row is padded to a power of two until it is stored.
#pragma once

#include <span>

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

class JoinedRows {
 public:
  /// Whether the rows are narrow and follow each other in the destination, and vectors can load
  /// whatever these nodes need along them.
  static bool suits(const Nest& nest, const std::vector<bool>& values);

  /// `values` are the nodes that the value needs once all offsets are known.
  JoinedRows(Nest& nest, const std::vector<bool>& values);

  /// How many a vector holds.
  [[nodiscard]] int positions() const { return positions_; }

  /// The rows at these offsets from `base`.
  Value* load_rows(Value* base, std::span<Value* const> offsets, DType dtype);
  /// Those, and the rows that lie right behind them. Each takes one load, which reaches into the
  /// other.
  std::pair<Value*, Value*> load_pairs(Value* base, std::span<Value* const> offsets, DType dtype);

  /// Writes the positions from `first` on. Their looked-up rows must be `given` in `outer`.
  void write(const Scope& outer, Value* first);

 private:
  [[nodiscard]] bool is_along_row(int id) const;
  Value* padded(Value* row);
  /// Lane `pick(position, column)` of the vector, for each position's `columns`.
  Value* picked(Value* vector, int columns, llvm::function_ref<int(int, int)> pick);

  Nest& nest_;
  Builder& b_;
  const std::vector<bool>& values_;
  int width_, padded_, positions_;
};

}  // namespace indexjit::cpu
