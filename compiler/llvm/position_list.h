// Lists the positions of a block that a kernel takes, which spares a mispredicted branch on each,
// and lets prefetches run over them alone.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

class PositionList {
 public:
  /// So many positions fit, and one further vector of them. Their indices then stay in L1.
  static constexpr int kCapacity = 2048;
  static constexpr int kMostLanes = 16;

  /// An empty list, for coordinates of the position axis that are under 2^31 past `first`.
  PositionList(Nest& nest, const Scope& outer, Value* first);

  /// Adds those of the `lanes` positions from `at` on that are `taken`.
  void add(Value* at, int lanes, Value* taken);
  Value* size() { return b_.get(size_); }
  /// Covers the list in order. With `scans_on`, it also prefetches the keys of the next block.
  void for_each(Prefetcher& prefetcher, bool scans_on, Body body);

 private:
  Value* entry(Value* index) { return b_.CreateGEP(b_.getInt32Ty(), entries_, index); }
  Value* coordinate(Value* index);

  Nest& nest_;
  Builder& b_;
  const Scope& outer_;
  Value* first_;
  Value* entries_;
  llvm::AllocaInst* size_;
};

}  // namespace indexjit::cpu
