// Works out a long function of one value, such as `exp`, in whole vectors, where lookups or narrow
// rows would leave most lanes idle. For a block of positions, one loop lists the arguments and a
// second turns them into values, which the statement's own loop then loads.
#pragma once

#include <optional>

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

class Maths {
 public:
  /// The arguments and the values of a block stay in L1.
  static constexpr int kValues = 1024;

  /// None unless the statement has such a function, and gains.
  static std::optional<Maths> of(Nest& nest);

  /// The most positions of a block.
  [[nodiscard]] int positions() const { return kValues / width_; }
  /// Fills the table for a block, whose scope has entered no segment. The table refers to `this`.
  Table tabulate(const Span& block);
  /// The same table, if the last block began there.
  Table table_from(Value* first);

 private:
  Maths(Nest& nest, int input, int output, int width);
  Table table_in(Value* memory, int node, Value* first);
  void list_arguments(const Span& block, const Table& listed);

  Nest& nest_;
  Builder& b_;
  int input_, output_, width_;
  std::vector<bool> before_;    ///< The input, and what it needs.
  std::vector<bool> function_;  ///< What the output needs besides, with itself.
  std::vector<bool> inner_;     ///< As in `Table`.
  Value *arguments_, *values_;
};

/// As `Nest::for_each_span`, for a body that works out no value outside its span.
void for_each_span_with_maths(Nest& nest, llvm::function_ref<void(const Span&)> body);

}  // namespace indexjit::cpu
