// What the folder knows about each expression on its stack, and the steps that all links share.
#pragma once

#include <optional>
#include <variant>

#include "compiler/frontend/fold.h"
#include "compiler/frontend/literal.h"
#include "compiler/ir/error.h"

namespace indexjit {

/// The options that travel with a chain.
struct Lineage {
  Rules rules{};
  int fill = -1;     ///< The token of the fill value; without one it is zero.
  int origin = -1;   ///< The operand that decides the library.
  int priority = 0;  ///< In arithmetic the first of the highest wins; subscripted arrays lead.

  [[nodiscard]] bool torch() const { return rules.dialect == Dialect::Torch; }
};

/// An array-valued expression: the value of node `root` at each point of `shape`.
struct Lazy {
  Shape shape{};
  std::vector<Node> nodes{};
  int root = 0;
  std::vector<int> guards{};  ///< Lookups that void the element when they are void.
  Lineage lineage{};
  std::optional<Int> known{};  ///< The value of a typed integer scalar.
  int links = 0;
  bool plain = false;     ///< An operand as it was given.
  bool scalar = false;    ///< A typed scalar, which PyTorch takes for a Python number.
  bool writable = false;  ///< A chain of subscripts on an array, with no arithmetic.

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] DType dtype() const { return nodes[root].dtype; }

  /// Appends a node and returns its id.
  int add(Node node);
  int add_constant(Element element, DType dtype);
  /// Appends `other`'s nodes, and returns the id of its root.
  int absorb(Lazy other);
  /// A node with the value of `id` in native `dtype`.
  int converted(int id, DType dtype);
  /// Replaces each axis k by `images[k]`, a form in the axes of `new_shape`.
  void remap(std::span<const Form> images, Shape new_shape);
  /// Places the axes at `first` and after in `new_shape`; those of extent 1 broadcast.
  void place(const Shape& new_shape, int first);
  /// A node that is `id`, but void if any of the guards is.
  int guarded(int id);
};

struct Slice {
  std::optional<Int> start, stop, step;
};
struct NewAxis {};
struct Ellipsis {};

using Item = std::variant<Lazy, Literal, Slice, NewAxis, Ellipsis>;

/// Thrown through the folder by a mask whose positions haven't been listed yet.
struct PositionsNeeded {
  Lazy mask;
};

/// The state of one fold.
struct Folding {
  const Source& source;
  std::vector<Check> checks{};
  std::vector<Requirement> requirements{};
  int masks_listed = 0;
  std::size_t checked_nodes = 0;

  /// Raises now if `holds` is known to be false, and leaves it to the run if it is not known.
  template <class... Pieces>
  void require(const Int& holds, ErrorKind kind, const Pieces&... pieces) {
    if (holds.is(0)) fail(kind, pieces...);
    if (!holds.known()) requirements.push_back({holds, kind, text(pieces...)});
  }

  /// Records that the last node of `lazy` must succeed at every point of `extents`.
  void add_check(Lazy& lazy, Shape extents, int axis, int operand);

  /// The common shape, if there is one. Named extents never broadcast, and must agree.
  std::optional<Shape> broadcast(const Shape& a, const Shape& b, ErrorKind kind);

  Lazy load(int operand, const OperandType& type);

  /// `lazy` as an operand of arithmetic: with voids kept in an index, and filled elsewhere.
  Lazy settle(Lazy lazy, bool in_index);
};

Lazy constant(const Literal& literal, DType dtype);

/// Applies a subscript.
Lazy subscript(Folding& folding, Lazy base, std::vector<Item> key, Indexing how);
/// Whether `item` selects by truth values when it indexes `base`.
bool is_mask(const Item& item, const Lazy& base);
/// Raises unless `mask` has the shape of the axes of `base` from `axis` on.
void match_mask(Folding& folding, const Lazy& mask, const Lazy& base, int axis);

/// `b` is absent for `Negate`.
Item arithmetic(Folding& folding, Op op, Item a, std::optional<Item> b, bool in_index);

/// An expression that only names an operand or a number, as the token at `position` does.
Item leaf(Folding& folding, std::size_t position);

}  // namespace indexjit
