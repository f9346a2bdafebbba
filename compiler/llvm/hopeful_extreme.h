// A minimum or maximum of floats that takes one instruction for each vector, where the exact one
// takes five. It is right but for NaNs and the signs of zeros, and tells afterwards if it met
// those.
#pragma once

#include <map>

#include "compiler/llvm/elements.h"

namespace indexjit::cpu {

class HopefulExtreme {
 public:
  /// For totals of these types. It starts where the builder is.
  HopefulExtreme(Builder& b, Combine how, llvm::ArrayRef<Value*> totals);

  Value* combined(Value* total, Value* terms);
  /// Whether these totals, which are all that `combined` gave last, may be wrong.
  Value* is_in_doubt(llvm::ArrayRef<Value*> totals);

 private:
  /// What is known of all vectors of one type.
  struct Evidence {
    llvm::AllocaInst* sum;     ///< NaN if any term was.
    llvm::AllocaInst* lowest;  ///< Of the words, as int32s. No other float has that of a -0.
  };

  void note_zeros(Value* floats);

  Builder& b_;
  Combine how_;
  std::map<int, Evidence> evidence_;  ///< By the number of lanes.
};

}  // namespace indexjit::cpu
