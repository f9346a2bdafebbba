// Gives the scalar terms of a reduction by segments in vectors: from the arrays, or from a buffer
// that a loop which knows nothing of segments has filled.
#pragma once

#include "compiler/llvm/members.h"
#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {

class SegmentTerms {
 public:
  /// No segment of the stretch has positions from `end` on.
  SegmentTerms(Nest& nest, Members& members, const Span& stretch, Value* end);

  /// `kRunLanes` terms, of which those past the segment's end may be anything. `at` must not go
  /// back from one call to the next.
  Value* from(const Span& segment, Value* at);

  /// The members below take whole segments, which must end before this if they have up to `most`
  /// positions.
  Value* stop(int most);
  /// The terms of a segment that fits the lanes. The other lanes change no total.
  Value* of_short(const Scope& segment, const Offsets::Short& place, int lanes, bool fetches);
  [[nodiscard]] bool can_go_side_by_side() const;
  /// If they can: how many positions each should take at least, or 0 if they had better not.
  Value* reach();
  /// For each segment the totals of its lanes. All take as many vectors as the longest needs, and
  /// at least the `reach`, so the branch that ends them is seldom mispredicted.
  std::vector<Value*> side_by_side(std::span<const Scope> segments,
                                   std::span<const Offsets::Short> places);

 private:
  [[nodiscard]] bool buffers() const { return nest_.program.summing == Summing::Buffered; }
  /// Needs no refill. It prefetches ahead of the first `fetched`.
  Value* ready(const Scope& segment, Value* at, int lanes, int fetched);
  Value* new_buffer();
  void refill(const Scope& segment, Value* at);
  void buffer_one_by_one(Value* at, Value* stop);
  Value* slot(Value* index);

  Nest& nest_;
  Builder& b_;
  Members& members_;
  Totals totals_;
  const Span& stretch_;
  Value* end_;
  DType dtype_;
  int axis_;
  llvm::AllocaInst *buffered_from_,
      *buffered_to_;  ///< The positions whose terms are in the buffer.
  Value* buffer_;
};

}  // namespace indexjit::cpu
