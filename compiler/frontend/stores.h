// Folds what a request does with its expressions: stores them as results, or writes through them.
#pragma once

#include "compiler/frontend/folding.h"

namespace indexjit {

/// Raises unless the array can be written, and tells whether its elements may share memory.
bool inspect_destination(const OperandType& type);
/// The buffer for a result: the caller's `out`, checked from `first_axis` on, or else a new one.
int result_buffer(Folding& folding, DType dtype, const Shape& shape, int origin,
                  int first_axis = 0);
/// Makes the store right for memory that holds negatives or conjugates.
void adapt_to_traits(Lazy& lazy, Store& store, Traits traits);

/// Adds the stages that evaluate an expression, and gives the buffer that has it.
int fold_result(Folding& folding, Phrase phrase);

/// Holds writes back until everything that they and the results read has been folded, so that all
/// checks come before the first.
class Writes {
 public:
  explicit Writes(Folding& folding) : folding_(folding) {}

  void add(Phrase target, Phrase values, Verb verb, bool subtracts);
  /// Adds their stages, and gives the buffers written in order of first write.
  std::vector<int> finish();

 private:
  struct Destination {
    int array, written;
    Combine combine;
  };
  struct Pending {
    Lazy lazy;
    std::vector<Store> stores;
  };

  int written_buffer(int array, Combine combine, const Item& values);

  Folding& folding_;
  std::vector<Destination> destinations_;
  std::vector<Pending> pending_;
};

}  // namespace indexjit
