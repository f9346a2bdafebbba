// Appends nodes to a statement or a stage, for the passes that write new ones.
#pragma once

#include "compiler/ir/numbers.h"

namespace indexjit {

/// Each method returns the id of a node with the value asked for, which may be one that exists.
class NodeList {
 public:
  explicit NodeList(std::vector<Node>& nodes) : nodes_(nodes) {}

  /// Valid until the next node is added.
  const Node& operator[](int id) const { return nodes_[id]; }

  int add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  /// A non-numeric type has only the constant 0.
  int constant(Element element, DType dtype) {
    if (dtype.kind == Kind::Opaque) return add({.op = Op::Constant, .dtype = dtype});
    dtype = native(dtype);
    return add({.op = Op::Constant, .dtype = dtype, .bits = to_bits(element, dtype)});
  }

  /// An operation in the type of `a`.
  int apply(Op op, int a, int b = -1) {
    return add({.op = op, .dtype = native(nodes_[a].dtype), .a = a, .b = b});
  }

  int cast(int id, DType dtype) {
    const DType from = native(nodes_[id].dtype);
    dtype = native(dtype);
    if (from == dtype) return id;
    const Node& node = nodes_[id];
    if (node.op != Op::Constant || !node.bits[0].known() || !node.bits[1].known()) {
      return add({.op = Op::Cast, .dtype = dtype, .a = id});
    }
    const Element element = from_bits(node.bits[0].value(), node.bits[1].value(), from);
    return constant(indexjit::cast(element, from, dtype), dtype);
  }

  int conjugate(int id) { return is_complex(nodes_[id].dtype) ? apply(Op::Conjugate, id) : id; }

 private:
  std::vector<Node>& nodes_;
};

}  // namespace indexjit
