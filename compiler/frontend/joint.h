// Brings the operands of an elementwise function into one expression, with one shape.
#pragma once

#include "compiler/frontend/folding.h"
#include "compiler/frontend/promotion.h"
#include "compiler/ir/wire.h"

namespace indexjit {

/// "a grouping", for a message about an item in the wrong place.
std::string describe(const Item& item);
/// Raises unless the item is an array or a number.
Promotable promotable(const Item& item, bool torch);
/// That of the first array with the highest priority.
Lineage lineage_of(std::span<const Item> items);
/// An array, or a number as one of its default type, settled. `what` names it in an error.
Lazy as_array(Folding& folding, Item item, std::string_view what, bool in_index = false);
/// A Python integer, or an integer scalar whose value is known.
std::int64_t whole_number(const Item& item, std::string_view what);

class Joint {
 public:
  Joint(Folding& folding, const Lineage& lineage, bool in_index = false)
      : folding_(folding), lineage_(lineage), in_index_(in_index) {}
  Joint(const Joint&) = delete;
  Joint& operator=(const Joint&) = delete;

  /// Adds an operand, converted to `dtype`. The result is void wherever it is. Adding another may
  /// change the shape, but wires stay valid.
  Wire add(Item item, DType dtype);
  /// The same in its own type.
  Wire add(Lazy lazy);
  /// The same, but its presence is left to the caller: -1, or a truth.
  std::pair<Wire, int> add_apart(Item item, DType dtype);

  Lazy finish(Wire value) && { return std::move(lazy).computed(value.id); }

  Lazy lazy;
  NodeList nodes{lazy.nodes};

 private:
  Folding& folding_;
  Lineage lineage_;
  bool in_index_;
};

}  // namespace indexjit
