// What one kernel is made from: for p in extents: destination[f(p)] combine= value(p).
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "compiler/ir/combiners.h"
#include "compiler/ir/integer.h"
#include "compiler/ir/operations.h"

namespace indexjit {

// The templates below take the type of their numbers: `Int` before lowering, `Argument` after.

template <class N>
struct BasicTerm {
  int id;  ///< An axis, or the node of a lookup.
  N coefficient;

  friend bool operator==(const BasicTerm&, const BasicTerm&) = default;
};

/// constant + Σ a·axis + Σ b·lookup; in bytes when it is an offset.
template <class N>
struct BasicForm {
  N constant{};
  std::vector<BasicTerm<N>> axes{};
  std::vector<BasicTerm<N>> lookups{};

  [[nodiscard]] N coefficient(int axis) const {
    for (const auto& term : axes) {
      if (term.id == axis) return term.coefficient;
    }
    return N{};
  }

  friend bool operator==(const BasicForm&, const BasicForm&) = default;
};

/// One value of a statement. Inputs come earlier in the list, and `Op` says what types they have. A
/// `Load` yields native byte order whatever `dtype` says.
template <class N>
struct BasicNode {
  Op op = Op::Constant;
  DType dtype{};
  int a = -1, b = -1, c = -1;
  N operand{};  ///< For a constant, a number other than 0 says which token it came from.
  BasicForm<N> form{};
  N bound{};
  std::array<N, 2> bits{};
  Mode mode = Mode::Clip;
  bool wrap_negative = false;
  /// A lookup whose index can't leave its bound, or a constant that is the same in every call.
  bool proven = false;
  int check = -1;  ///< The check that this node performs in full, if any.

  [[nodiscard]] bool can_fail() const {
    return mode == Mode::Raise && !proven && (op == Op::Lookup || row_of(op).divides);
  }

  /// Calls `visit` with a reference to each input's id.
  void for_each_input(auto visit) { visit_inputs(*this, visit); }
  void for_each_input(auto visit) const { visit_inputs(*this, visit); }

  friend bool operator==(const BasicNode&, const BasicNode&) = default;

 private:
  static void visit_inputs(auto& node, auto& visit) {
    if (node.a >= 0) visit(node.a);
    if (node.b >= 0) visit(node.b);
    if (node.c >= 0) visit(node.c);
    for (auto& term : node.form.lookups) visit(term.id);
  }
};

template <class N>
struct BasicAccess {
  N operand{};
  DType dtype{};
  BasicForm<N> form{};
};

/// What a statement does in place of an ordinary store. Its destination is a list of int64s.
enum class Listing : std::uint8_t {
  None,
  Scan,  ///< Replaces each entry by the sum of those before it. It has one point for each.
  Sort,  ///< Lists the numbers of its points, stably sorted by the offsets that it would write to.
};

/// What a reduction's destination holds before the statement. Unless that is `Given`, the memory is
/// new, and the statement must also give that value to the elements that nothing is combined into.
enum class Start : std::uint8_t { Given, Zero, Identity };

/// What becomes of a segment's total once it has all of its terms.
enum class Finish : std::uint8_t {
  None,
  Replace,  ///< That of an empty segment is replaced.
  Average,  ///< Also, any other is divided by its segment's length.
};

template <class N>
struct BasicStatement {
  std::vector<N> extents{};
  std::vector<BasicNode<N>> nodes{};
  Combine combine = Combine::Check;
  BasicAccess<N> destination{};
  int value = -1;      ///< Has the destination's type, in native byte order.
  int condition = -1;  ///< A bool; points where it is false or void are skipped.

  /// If set, the leading `mask_rank` axes don't address the destination. Instead it advances by
  /// `compact_stride` bytes after each of their points whose condition holds.
  bool compacts = false;
  int mask_rank = 0;
  N compact_stride{};
  Listing listing = Listing::None;

  Start start = Start::Given;
  N started_bytes{};  ///< The size of a destination that has a start.
  Finish finish = Finish::None;
  N empty_bits{};  ///< With a finish, the bytes of an empty segment's total.
  /// If set, the destination's array really holds halves of this type, at half of its float32
  /// offsets. Each total is rounded as it is stored, after any finish.
  DType rounded{};
  /// The last axis numbers a few writes that have been merged, and is best unrolled.
  bool twins = false;
  /// If set, a node that divides the last axis's coordinate by a constant, which divides its
  /// extent.
  int head = -1;

  [[nodiscard]] int rank() const { return static_cast<int>(extents.size()); }
  [[nodiscard]] bool writes() const { return row_of(combine).symbol != nullptr; }
  [[nodiscard]] bool rounds_totals() const { return rounded.size != 0; }
  [[nodiscard]] bool reduces() const { return row_of(combine).identity != Identity::None; }

  /// Whether points that differ along `axis` may meet in one destination element. Each axis of
  /// the destination array is driven by one loop axis or by lookups, never by both, so points
  /// that differ along any other axis never meet.
  [[nodiscard]] bool repeats(int axis) const {
    return writes() && !compacts && destination.form.coefficient(axis) == N{};
  }

  void for_each_form(auto visit) {
    for (auto& node : nodes) visit(node.form);
    visit(destination.form);
  }
};

using Term = BasicTerm<Int>;
using Form = BasicForm<Int>;
using Node = BasicNode<Int>;
using Access = BasicAccess<Int>;
using Statement = BasicStatement<Int>;

using AxisSet = std::uint64_t;
constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }

/// Stands for the segment that a loop is in. No statement has so many axes that are longer than 1.
inline constexpr AxisSet kSegmentAxis = axis_bit(63);
/// The same for the head that a loop is in.
inline constexpr AxisSet kHeadAxis = axis_bit(62);
inline constexpr AxisSet kRealAxes = kHeadAxis - 1;

/// The axes along which each node varies. The `Segment` node `walked`, if given, varies along
/// `kSegmentAxis` alone, as it does in a loop that takes one segment at a time. Likewise a `head`.
template <class N>
std::vector<AxisSet> dependencies(const std::vector<BasicNode<N>>& nodes, int walked = -1,
                                  int head = -1) {
  std::vector<AxisSet> axes(nodes.size());
  for (int id = 0; id < std::ssize(nodes); ++id) {
    for (const auto& term : nodes[id].form.axes) axes[id] |= axis_bit(term.id);
    nodes[id].for_each_input([&](int input) { axes[id] |= axes[input]; });
    if (id == walked) axes[id] = kSegmentAxis;
    if (id == head) axes[id] = kHeadAxis;
  }
  return axes;
}

/// Whether any lookup varies along `axis`; `axes` are the nodes' dependencies.
template <class N>
bool looks_up_along(const std::vector<BasicNode<N>>& nodes, const std::vector<AxisSet>& axes,
                    int axis) {
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (nodes[id].op == Op::Lookup && (axes[id] & axis_bit(axis)) != 0) return true;
  }
  return false;
}

/// Which nodes can be void; with `by_fill_mode`, only through a lookup in that mode.
template <class N>
std::vector<bool> voidable(const std::vector<BasicNode<N>>& nodes, bool by_fill_mode = false) {
  std::vector<bool> result(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const auto& node = nodes[id];
    bool can =
        node.op == Op::Lookup ? node.mode == Mode::Fill : !by_fill_mode && row_of(node.op).voids;
    node.for_each_input([&](int input) { can = can || result[input]; });
    result[id] = can && node.op != Op::Fill;
  }
  return result;
}

/// Extends `wanted` to every node that a wanted node needs.
template <class N>
std::vector<bool> with_inputs(const std::vector<BasicNode<N>>& nodes, std::vector<bool> wanted) {
  for (std::size_t id = nodes.size(); id-- > 0;) {
    if (wanted[id]) nodes[id].for_each_input([&](int input) { wanted[input] = true; });
  }
  return wanted;
}

/// The nodes that decide where a point is written, and whether.
template <class N>
std::vector<bool> destination_nodes(const BasicStatement<N>& statement) {
  std::vector<bool> wanted(statement.nodes.size());
  for (const auto& term : statement.destination.form.lookups) wanted[term.id] = true;
  if (statement.condition >= 0) wanted[statement.condition] = true;
  return with_inputs(statement.nodes, std::move(wanted));
}

/// Adds `coefficient` to the term of `id`, keeping terms sorted and dropping zeros.
void add_term(std::vector<Term>& terms, int id, const Int& coefficient);

/// Replaces the id of each lookup by its entry in `ids`.
void renumber(Form& form, std::span<const int> ids);

/// Keeps the `wanted` nodes, and one of each set of equal ones. Returns each node's new id.
std::vector<int> merge_equal_nodes(std::vector<Node>& nodes, const std::vector<bool>& wanted);

/// Rewrites `form` with each axis k replaced by `images[k]`.
Form substitute(const Form& form, std::span<const Form> images);

/// Whether `form` advances along `outer` as if that axis continued `inner`.
bool continues(const Form& form, int outer, int inner, const Int& inner_extent);

/// Whether the statement loads from the buffer that it writes, as one that works in place does.
bool reads_destination(const Statement& statement);

/// The lowest and highest value of a form in a statement that is not empty.
struct Range {
  Int low, high;
};
Range range_of(const Form& form, std::span<const Int> extents, std::span<const Node> nodes);
inline Range range_of(const Form& form, const Statement& statement) {
  return range_of(form, statement.extents, statement.nodes);
}

}  // namespace indexjit
