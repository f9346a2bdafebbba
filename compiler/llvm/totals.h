// A reduction's arithmetic in registers, for the loops that store each total once.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// Terms that are summed in lanes go to lane j mod `kRunLanes`, and the lanes then meet in halves.
/// `reduce_terms` in the interpreter does the same.
class Totals {
 public:
  using Join = llvm::function_ref<Value*(Value* total, Value* terms)>;

  explicit Totals(Nest& nest);

  /// The identity.
  Value* nothing(int lanes = 1);
  /// What the statement's `Start` says.
  Value* start();
  /// What the points add: their values, or the identity where they are skipped.
  Value* terms(const Scope& points);
  Value* combined(Value* total, Value* more);
  /// `take_terms` is a loop that joins terms to the totals. For an extreme it may `start` over.
  void reduce_into(llvm::ArrayRef<llvm::AllocaInst*> totals, Block start,
                   llvm::function_ref<void(Join)> take_terms);
  /// What the statement's `Finish` gives an empty segment.
  Value* of_empty();
  /// The total of a segment of this length, as that leaves it. Several lengths are int32s.
  Value* finished(Value* total, Value* length);
  Value* divided(Value* totals, Value* length);

  /// `kRunLanes` terms from `at` on. Those past the end of the axis may be anything.
  Value* lanes_of_terms(const Scope& outer, int axis, Value* at);
  /// The total of the terms [first, last). `terms_at(at)` gives `kRunLanes` of them, of which those
  /// from `last` on may be anything.
  Value* in_lanes(Value* first, Value* last, llvm::function_ref<Value*(Value*)> terms_at);
  /// The same for terms that are all in one vector.
  Value* in_lanes(Value* terms);
  /// Keeps `count` of the terms, which may be all, for a total from `start()` or `nothing()`.
  Value* only_first(Value* count, Value* terms, Value* initial);
  /// Such a total for each of the vectors, side by side.
  Value* of_each(llvm::ArrayRef<Value*> vectors, Value* initial);

 private:
  /// The first `count` of `kRunLanes` lanes. `count` may be anything from 0 on.
  Value* first_lanes(Value* count);
  Value* across(Value* lanes);

  Frame& frame_;
  Builder& b_;
  Combine how_;
  Start start_;
  DType dtype_;
};

}  // namespace indexjit::cpu
