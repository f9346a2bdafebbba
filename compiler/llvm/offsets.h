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
  /// or before or after all of them.
  void walk(Value* first, Value* last, llvm::function_ref<void(Cell, Value*, Value*)> body);

  /// The same for segments alone, but also for the empty ones that begin in [first, last). If
  /// `last` is the `extent` of the axis, all later ones are empty, as behind a slice of the axis.
  /// So each is visited once, however the axis is cut.
  void for_each_segment(Value* first, Value* last, Value* extent,
                        llvm::function_ref<void(Value*, Value*, Value*)> body);

  /// How many of `kSampled` segments from the middle have more than so many positions.
  Value* sampled_over(int most);
  static constexpr int kSampled = 64;

  /// A length that few of those exceed, or 0 if that is over `most`.
  Value* usual_limit(int most);

  struct Short {
    Value *number, *first, *count;
  };
  /// Within the body of `for_each_segment`, goes on through the segments that have at most so many
  /// positions and end before `stop`. Its `body` gets `together` of them at a time.
  void pass_short_segments(Value* most, int together, Value* stop,
                           llvm::function_ref<void(std::span<const Short>)> body);

  /// Within the body of `for_each_segment`, whether the segment has positions from `last` on.
  Value* goes_on(Value* last) { return b_.CreateICmpSGT(b_.get(next_), last); }

  [[nodiscard]] Value* size() const { return size_; }
  /// Offset `k`, from 0 to the size, as it is stored.
  Value* offset(Value* k);
  /// Where the last segment ends.
  Value* end() { return offset(size_); }
  /// A position's segment: from -1, before the first offset, to the size, from the last one on.
  Value* search(Value* position);
  /// Where segment `k` ends, for any that `search` can give; and its number, or a void.
  Value* end_of(Value* k);
  Cell cell_of(Value* k);

 private:
  Value* address(Value* k);
  Value* sampled_sum(llvm::function_ref<Value*(Value*)> of_length);

  Frame& frame_;
  Builder& b_;
  Value* offsets_;
  Value* size_;
  DType dtype_{};
  /// The next segment of `for_each_segment`, and where it begins.
  llvm::AllocaInst *segment_ = nullptr, *next_ = nullptr;
};

}  // namespace indexjit::cpu
