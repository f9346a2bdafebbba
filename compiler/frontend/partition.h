// What the fold knows of a grouping. Whatever it lacks is made by stages when first asked for.
#pragma once

#include "compiler/frontend/functions.h"
#include "compiler/frontend/joint.h"

namespace indexjit {

class Partition {
 public:
  // Each takes the arguments of its function.
  static Grouped of_labels(Folding& folding, std::span<Item> inputs);
  static Grouped of_distinct_labels(Folding& folding, std::span<Item> inputs);
  static Grouped of_segments(Folding& folding, std::span<Item> inputs);
  /// From the four arrays of `part`.
  static Grouped restore(Folding& folding, std::span<Item> inputs);

  Int size;

  /// Each element's group, which is void for an element in none.
  Lazy numbers(Folding& folding, const Lineage& lineage);
  /// The same for the data whose axes start with `shape`. Segments take their extent from it.
  Lazy numbers_for(Folding& folding, std::span<const Int> shape);
  Lazy counts(Folding& folding, const Lineage& lineage);
  Lazy offsets(Folding& folding, const Lineage& lineage);
  Lazy positions(Folding& folding, const Lineage& lineage);
  Lazy order(Folding& folding, const Lineage& lineage);
  [[nodiscard]] Lazy keys(const Lineage& lineage) const;

  /// Sorts the elements, so that reductions can take one group at a time.
  void prepare(Folding& folding);
  /// One of the arrays that a prepared grouping keeps. The fold never reads an array, so shapes say
  /// the rest: the order is empty if it is the identity, and bools stand for no keys and no labels.
  /// Those for no labels have the shape (total, 0) if segments were given a total.
  Lazy part(Folding& folding, Function which, const Lineage& lineage);

  /// Whether reductions can go by sorted labels, and whether the sort moved any.
  [[nodiscard]] bool is_sorted() const { return sorted_ && !arranged_later_; }
  [[nodiscard]] bool is_permuted() const { return order_ >= 0; }
  /// For sorted labels, along one axis: the flat position of each element, and its group.
  Lazy sorted_positions(Folding& folding) const;
  [[nodiscard]] Lazy segment_numbers(const Int& extent) const;

 private:
  [[nodiscard]] Lazy offset_at(const Int& first, Shape shape) const;
  /// From labels that are known to be below the size, and are negative for no group.
  [[nodiscard]] Lazy checked_labels(Lazy stored) const;
  void take_labels(Lazy stored);
  void require_within(Folding& folding, const Int& extent);
  void find_offsets(Folding& folding);
  void find_order(Folding& folding);
  [[nodiscard]] int sort_labels(Folding& folding, Lazy labels) const;
  /// Stores the labels, in as few bytes as will do and with -1 for none. Returns the buffer.
  int keep_labels(Folding& folding);
  Lazy kept_order(Folding& folding, const Lineage& lineage);

  std::optional<Lazy> labels_;  ///< As `numbers` gives them. Segments have none.
  std::optional<Int> total_;    ///< The extent that segments were given.
  std::optional<Lazy> keys_;
  bool sorted_ = false;
  bool arranged_later_ = false;  ///< See `Source::prepared`.
  // Buffers of int64s, or -1. An order that was prepared may be of int32s.
  int offsets_ = -1;  ///< Where each group starts in the order, and where the last one ends.
  int order_ = -1;    ///< Flat positions. Those of elements in no group come last, or are left out.
  int counts_ = -1;
  int ranks_ = -1;        ///< Each element's place in the order.
  int kept_labels_ = -1;  ///< A buffer too, from `keep_labels`.
  // What has been measured or checked so far.
  std::optional<Int> last_offset_, members_;
  Shape extents_checked_;
};

/// The numbers of the points of `shape`, in C order.
Lazy flat_positions(Shape shape, const Lineage& lineage = {});
/// For each of so many positions, the segment that it is in, of `size` with these offsets.
Lazy segment_numbers(int offsets, const Int& size, const Int& extent);
/// An integer argument that decides a shape. See `Folding::measure`.
Int extent_of(Folding& folding, Item item, const char* name, const char* unbounded);

}  // namespace indexjit
