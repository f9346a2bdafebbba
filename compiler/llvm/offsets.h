// Finds positions among the offsets of a `Segment` node. Whatever those hold, only they are read,
// and every loop ends.
#pragma once

#include "compiler/llvm/scope.h"

namespace indexjit::cpu {

class Offsets {
 public:
  Offsets(Frame& frame, int node);

  /// The segment of each position. The code remembers its last answer, so positions that rise cost
  /// two comparisons each.
  Cell follow(Value* positions);

  /// Calls `body(segment, first, last)` for each stretch of [first, last) that lies in one segment,
  /// and unless `members_only`, for those before and after all segments.
  void walk(Value* first, Value* last, bool members_only,
            llvm::function_ref<void(Cell, Value*, Value*)> body);

 private:
  /// From -1, before the first offset, to `size_`, from the last one on.
  Value* search(Value* position);
  /// Where segment `k` ends, for any that `search` can give.
  Value* end_of(Value* k);
  Cell cell_of(Value* k);

  Frame& frame_;
  Builder& b_;
  Value* offsets_;
  Value* size_;
};

}  // namespace indexjit::cpu
