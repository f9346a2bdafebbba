// Reduces short segments of narrow rows without a branch that depends on their lengths. Each takes
// the same number of rows, also past its end, and stores its running totals. It then picks the one
// that has just its own rows. So the bits are those of a plain loop.
#pragma once

#include "compiler/llvm/members.h"
#include "compiler/llvm/offsets.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {

class ShortRows {
 public:
  /// None unless the program has `short_rows` that suit vectors. All positions `inside` are in
  /// segments.
  static std::optional<ShortRows> of(Nest& nest, Members& members, const Span& inside);

  /// How many rows each segment takes. If 0, none should go this way.
  [[nodiscard]] Value* reach() const { return reach_; }
  /// The segments must end before this.
  Value* stop();
  /// Stores the total of a whole segment of at most `reach()` rows.
  void reduce(const Scope& segment, const Offsets::Short& place, Value* key);

 private:
  using Join = Totals::Join;

  ShortRows(Nest& nest, Members& members, const Span& inside);
  /// The segment's scope, from which `terms_at` can take all rows within its reach.
  Scope with_terms(const Scope& segment, const Offsets::Short& place);
  Value* total_of(const Scope& segment, const Offsets::Short& place, Value* initial, Join join);
  Value* finished(Value* total, Value* length);
  /// With zeros in the lanes that the row leaves over.
  Value* in_vector(Value* row);
  Value* terms_of(const Scope& position);
  Value* terms_at(const Scope& segment, Value* position);
  /// Works out the terms from position `first` on, in a loop that knows nothing of segments.
  void refill(Value* first);
  Value* buffered(Value* position);
  /// Where the total of so many rows is kept.
  Value* running_total(Value* rows);

  Nest& nest_;
  Builder& b_;
  Members& members_;
  Span inside_;
  Totals totals_;
  DType dtype_;
  int width_, lanes_;  ///< Of a row, and of the vector that holds it.
  llvm::AllocaInst* running_;
  llvm::AllocaInst* buffer_;                        ///< Null if the terms are worked out in place.
  llvm::AllocaInst *buffered_from_, *buffered_to_;  ///< The positions whose terms it has.
  Value* reach_;
};

}  // namespace indexjit::cpu
