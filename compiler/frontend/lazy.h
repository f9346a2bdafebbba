// What the folder knows about each expression on its stack, and the steps that all links share.
#pragma once

#include <algorithm>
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
  /// A node with the value of `id` in native `dtype`, rounded as the dialect would.
  int converted(int id, DType dtype);
  /// Replaces each axis k by `images[k]`, a form in the axes of `new_shape`.
  void remap(std::span<const Form> images, Shape new_shape);
  /// A node that is `id`, but void if any of the guards is.
  int guarded(int id);
};

struct Slice {
  std::optional<Int> start, stop, step;
};
struct NewAxis {};
struct Ellipsis {};

using Item = std::variant<Lazy, Literal, Slice, NewAxis, Ellipsis>;

/// The state of one fold.
struct Folding {
  const Source& source;
  Pipeline pipeline;  ///< The operands are its first buffers.
  /// Those that no stage has taken yet. Nodes number the checks of all stages.
  std::vector<Check> checks{};
  std::vector<Requirement> requirements{};
  int checks_taken = 0;
  std::size_t checked_nodes = 0;

  /// Valid until the next buffer is added.
  [[nodiscard]] const OperandType& type_of(std::int64_t buffer) const {
    return pipeline.buffers.at(buffer).type;
  }

  /// Raises now if `holds` is known to be false, and leaves it to the run if it is not known, or if
  /// the message has a count in it.
  template <class... Pieces>
  void require(const Int& holds, ErrorKind kind, const Pieces&... pieces) {
    if (holds.is(0) && !(awaits_count(pieces) || ...)) fail(kind, pieces...);
    if (!holds.is(1)) requirements.push_back({holds, kind, {piece(pieces)...}});
  }

  /// Records that the last node of `lazy` must succeed at every point of `extents`.
  void add_check(Lazy& lazy, Shape extents, int axis, int operand);
  /// Appends a stage of one store, which takes the checks and requirements so far.
  void add_stage(Lazy lazy, Store store);

  /// Whether an extent that is not known to be 1 broadcasts all the same, as a truth.
  [[nodiscard]] Int may_broadcast(const Int& extent) const {
    return source.variables_broadcast && !extent.known() ? equal(extent, 1) : 0;
  }
  /// The common shape. If there is none, the message has the two between `before` and `after`.
  Shape broadcast(const Shape& a, const Shape& b, ErrorKind kind, const char* before,
                  const char* after);
  /// Places the axes of `lazy` at `first` and after in `shape`; those of extent 1 broadcast.
  void place(Lazy& lazy, const Shape& shape, int first) const;

  Lazy load(int buffer);

  /// `lazy` as an operand of arithmetic: with voids kept in an index, and filled elsewhere.
  Lazy settle(Lazy lazy, bool in_index);

 private:
  template <class Piece>
  [[nodiscard]] bool awaits_count(const Piece& given) const {
    if constexpr (std::same_as<Piece, Shape>) {
      return source.variables_broadcast && source.variables == 0 &&
             !std::ranges::all_of(given, &Int::known);
    }
    return false;
  }

  template <class Piece>
  static auto piece(const Piece& given) {
    if constexpr (std::same_as<Piece, Int> || std::same_as<Piece, Shape>) {
      return given;
    } else {
      return to_text(given);
    }
  }
};

Lazy constant(const Literal& literal, DType dtype, bool torch = false);

/// Adds the stage that lists the flat positions at which `mask` holds, and gives that list.
Lazy list_positions(Folding& folding, Lazy mask);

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
