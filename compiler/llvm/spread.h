// Works out a statement over short segments in whole vectors; see compiler/passes/spread.h.
#pragma once

#include "compiler/llvm/nest.h"
#include "compiler/passes/spread.h"

namespace indexjit::cpu {

class Spread {
 public:
  /// The tables of a block stay in L1.
  static constexpr int kPoints = 1024;

  /// None unless the program `spreads`, and its rows gain from that with the target's vectors.
  static std::optional<Spread> of(Nest& nest);

  /// The most positions of a block.
  [[nodiscard]] int positions() const { return kPoints / width_; }

  /// Covers a block whose positions all lie in segments, from number `segment` on. The `body` gets
  /// vectors of points, and how many came before them in the block. Returns the last segment.
  Value* for_each_vector(const Span& block, Value* segment,
                         llvm::function_ref<void(const Scope&, Value* before)> body);
  /// Memory for a block's points, and for the vectors that overrun them, or are read from up to
  /// `spare` points further on.
  Value* new_table(DType dtype, int spare = 0);
  /// Stores the terms of a reduction for such a block.
  void store_terms(const Span& block, Value* segment, Value* table);

 private:
  explicit Spread(Nest& nest);
  Value* fill_tables(const Span& block, Value* segment);
  void gather(const Span& block);
  /// Writes a segment's values for at least the positions [first, last) of the block.
  void spread_over(const Scope& segment, Value* first, Value* last);
  Place entries(std::size_t table, Value* point, int lanes);

  Nest& nest_;
  Builder& b_;
  int axis_, width_;
  SpreadPlan plan_;
  std::vector<int> tabled_;  ///< The nodes that are spread, and then those that are gathered.
  std::vector<Value*> tables_;
};

/// Covers the points of the piece, also those in no segment. None of them may meet another.
void for_each_spread_point(Nest& nest, Spread& spread, Body body);

}  // namespace indexjit::cpu
