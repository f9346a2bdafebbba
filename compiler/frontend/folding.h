// The state of one fold, and the steps that all of its parts share.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "compiler/frontend/lazy.h"

namespace indexjit {

struct Folding {
  const Source& source;
  Pipeline pipeline;  ///< The operands are its first buffers.
  /// Those that no stage has taken yet. Nodes number the checks of all stages.
  std::vector<Check> checks{};
  std::vector<Requirement> requirements{};
  int checks_taken = 0;
  std::size_t checked_nodes = 0;

  std::vector<Phrase> definitions{};
  std::map<std::pair<std::int64_t, bool>, Item>
      recalled{};  ///< By definition, and whether in an index.
  /// The calls that may have added stages. The same tokens elsewhere share that work.
  struct Called {
    Phrase phrase;
    Item item;
  };
  std::vector<Called> called{};
  /// The masks whose positions have been listed, with their buffers.
  std::vector<std::pair<Lazy, int>> listed{};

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
  void add_check(Lazy& lazy, Shape extents, int axis, int operand,
                 Check::Subject subject = Check::Subject::Index);
  /// Appends a stage, which takes the checks and requirements so far.
  void add_stage(Lazy lazy, Store store);
  void add_stage(Lazy lazy, std::vector<Store> stores);

  int add_scratch(DType dtype, const Shape& shape, const char* purpose);
  void fill(int buffer, Element element);
  /// Writes `lazy`, which has no voids, to the start of each of the buffer's axes.
  void store(Lazy lazy, int buffer, Store store = {});
  /// The value of an integer scalar. If only a run can tell, a stage finds it; see
  /// `Count::unbounded`.
  Int measure(Lazy scalar, const char* unbounded);

  /// Whether an extent that is not known to be 1 broadcasts all the same, as a truth.
  [[nodiscard]] Int may_broadcast(const Int& extent) const {
    return source.variables_broadcast && !extent.known() ? equal(extent, 1) : 0;
  }
  /// The common shape. If there is none, the message has the two between `before` and `after`, and
  /// then what `origins` gives.
  Shape broadcast(const Shape& a, const Shape& b, ErrorKind kind, const char* before,
                  const char* after, const std::function<std::string()>& origins);
  /// The parameters that give `lazy` its shape, in ascending order. A view has none.
  [[nodiscard]] std::set<int> parameters_of(const Lazy& lazy) const;
  /// Ends a message about `lazy`, as in " (from `x` and `i`)".
  [[nodiscard]] std::string origin(const Lazy& lazy) const;
  /// Ends one about two shapes, as in "; the first is from `v`, and the second from `i`".
  [[nodiscard]] std::string origins(const std::set<int>& first, const std::set<int>& second) const;
  /// Places the axes of `lazy` at `first` and after in `shape`; those of extent 1 broadcast.
  void place(Lazy& lazy, const Shape& shape, int first) const;

  /// An operand.
  Lazy load(int buffer);
  /// Scratch that was made from an expression with that lineage.
  Lazy load(int buffer, const Lineage& lineage);
  /// An expression that only names an operand or a number, as the token at `position` does.
  Item leaf(std::size_t position);

  /// `lazy` as an operand of arithmetic: with fill mode's voids kept in an index, and filled
  /// elsewhere.
  Lazy settle(Lazy lazy, bool in_index);
  /// A settled `lazy` as a result, with its other voids filled too.
  Lazy filled(Lazy lazy);

 private:
  int or_fill(Lazy& lazy, int value, int token);

  template <class Piece>
  [[nodiscard]] bool awaits_count(const Piece& given) const {
    const bool counts = source.variables_broadcast && source.variables == 0;
    if constexpr (std::same_as<Piece, Shape>)
      return counts && !std::ranges::all_of(given, &Int::known);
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

/// Gives `values` the shape of `target`. As in NumPy, extra leading axes of extent 1 are dropped.
void broadcast_to(Folding& folding, Lazy& values, const Lazy& target, const char* name);

/// Adds `mask` to `lazy`, over its leading axes, and returns the node of its truth.
int absorb_mask(Lazy& lazy, Lazy mask);
/// Adds the stage that lists the flat positions at which `mask` holds, and gives that list.
/// `unbounded` is as in `Count`. A mask that comes up again shares its list, and so its count.
Lazy list_positions(Folding& folding, Lazy mask, const char* unbounded = nullptr);

/// Applies a subscript.
Lazy subscript(Folding& folding, Lazy base, std::vector<Item> key, Indexing how);
/// The node that a lookup in that mode takes for a settled index.
int as_index(Lazy& index, Mode mode);
/// Whether `item` selects by truth values when it indexes `base`.
bool is_mask(const Item& item, const Lazy& base);
/// Raises unless `mask` has the shape of the axes of `base` from `axis` on.
void match_mask(Folding& folding, const Lazy& mask, const Lazy& base, int axis);

}  // namespace indexjit
