// Appends nodes to a statement or a stage, for the passes that write new ones.
#pragma once

#include "compiler/ir/numbers.h"

namespace indexjit {

/// Each method returns the id of a node with the value asked for, which may be one that exists.
/// Where a truth may be absent, -1 stands for true.
class NodeList {
 public:
  explicit NodeList(std::vector<Node>& nodes) : nodes_(nodes) {}

  /// Valid until the next node is added.
  const Node& operator[](int id) const { return nodes_[id]; }
  [[nodiscard]] DType type_of(int id) const { return native(nodes_[id].dtype); }

  int add(Node node);

  /// A run-time argument. A non-numeric type has only the constant 0.
  int constant(Element element, DType dtype);
  int number(const Int& value);
  /// Constants that kernels bake in, since they belong to an operation and not to a call.
  int fixed(Element element, DType dtype);
  int whole(std::int64_t value, DType dtype);
  int real(double value, DType dtype);

  int load(Access access);
  int coordinate(Form form);
  /// An index that is known to lie below `bound` wherever it is not void.
  int proven_lookup(int index, const Int& bound);
  /// One that should, but is read from memory that others could change.
  int trusted_lookup(int index, const Int& bound);

  /// An operation on inputs of one type.
  int apply(Op op, int a, int b = -1);
  int cast(int id, DType dtype);
  int bitcast(int id, DType dtype);
  int conjugate(int id);
  int select(int truth, int yes, int no);
  /// `id`, but void unless the truth holds.
  int when(int id, int truth);

  int both(int a, int b);
  int either(int a, int b);
  int negation(int truth);
  /// False where the truth is void.
  int settled(int truth);
  /// Whether the node is not void.
  int exists(int id);
  /// Whether the two are equal, or both NaN.
  int same(int a, int b);

 private:
  std::vector<Node>& nodes_;
};

}  // namespace indexjit
