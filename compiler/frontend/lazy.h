// What the fold knows about each expression on its stack.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "compiler/frontend/fold.h"
#include "compiler/frontend/literal.h"
#include "compiler/frontend/promotion.h"
#include "compiler/ir/error.h"

namespace indexjit {

/// The priority of an expression that has no array in it.
inline constexpr int kLeastPriority = -2;

/// The options that travel with a chain.
struct Lineage {
  Rules rules{};
  int fill = -1;      ///< The token of the fill value; without one it is zero.
  int origin = -1;    ///< The operand that decides the library.
  int priority = 0;   ///< In arithmetic the first of the highest wins; subscripted arrays lead.
  Jax jax = Jax::No;  ///< JAX subscripts as NumPy does, but has types of its own.

  [[nodiscard]] bool torch() const { return rules.dialect == Dialect::Torch; }
  [[nodiscard]] Promotion promotion() const {
    if (jax == Jax::No) return torch() ? Promotion::Torch : Promotion::NumPy;
    return jax == Jax::Narrow ? Promotion::Jax32 : Promotion::Jax64;
  }
};

/// An array-valued expression: the value of node `root` at each point of `shape`.
struct Lazy {
  Shape shape{};
  std::vector<Node> nodes{};
  int root = 0;
  /// A truth that is never void, and false where padding or a grouping has voided the element; -1
  /// if nothing can. Unlike the guards it outlasts arithmetic. Elsewhere the root is not void.
  int present = -1;
  int void_fill = -1;  ///< The token of what such an element reads as; without one it is zero.
  /// In an index, an int64 that is 0 unless a float on the way had no integer value, and then takes
  /// the index's place. -1 if there was no such cast.
  int excess = -1;
  bool excess_shows = false;  ///< Where the excess is not 0, the index is out of any bounds anyway.
  std::optional<Int> limit{};  ///< The elements are known to be from 0 up to below this.
  std::vector<int> guards{};   ///< Lookups that void the element when they are void.
  Lineage lineage{};
  std::optional<Int> known{};  ///< The value of a typed integer scalar.
  int links = 0;               ///< The subscripts and transposes of its longest chain.
  int terms = 0;               ///< The operations that `known` is made of.
  bool plain = false;          ///< An operand as it was given.
  bool scalar = false;         ///< A typed scalar, which PyTorch takes for a Python number.
  bool writable = false;       ///< A chain of subscripts on an array, with no arithmetic.

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] DType dtype() const { return nodes[root].dtype; }

  NodeList list() { return NodeList(nodes); }
  /// Appends a node and returns its id.
  int add(Node node) { return list().add(std::move(node)); }
  /// Appends `other`'s nodes, and returns the id of its root.
  int absorb(Lazy other);
  /// The same with each of its axes k replaced by `images[k]`, a form in this one's axes and
  /// lookups. This one becomes void where that is.
  int absorb_at(Lazy other, std::span<const Form> images);
  /// Drops the nodes that nothing needs, and those that repeat another.
  void tidy();
  /// Makes it an expression with that root, which is no longer an array as it was given.
  Lazy computed(int new_root) &&;
  /// A node with the value of `id` in native `dtype`, rounded as the dialect would.
  int converted(int id, DType dtype);
  /// Replaces each axis k by `images[k]`, a form in the axes of `new_shape`.
  void remap(std::span<const Form> images, Shape new_shape);
  /// A node that is `id`, but void if any of the guards is.
  int guarded(int id);
};

struct SliceBounds {
  std::optional<Int> start, stop, step;
};
struct NewAxis {};  ///< `None`, which also stands for an absent argument.
struct Ellipsis {};
struct Axes {
  std::vector<std::int64_t> numbers;
};

class Partition;
/// A grouping. Its copies share the work that has been done for it.
struct Grouped {
  std::shared_ptr<Partition> partition;
  Lineage lineage;
};

using Item = std::variant<Lazy, Literal, SliceBounds, NewAxis, Ellipsis, Axes, DType, Grouped>;

inline bool is_absent(const Item& item) { return std::holds_alternative<NewAxis>(item); }

/// The value of `lazy` in that type, as something that is computed.
Lazy converted(Lazy lazy, DType dtype);

Lazy constant(const Literal& literal, DType dtype, bool torch = false);
/// An int64 scalar.
Lazy constant(const Int& number, const Lineage& lineage);

}  // namespace indexjit
