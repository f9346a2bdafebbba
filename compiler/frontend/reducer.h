// Reduces expressions of one shape over the same axes, or by the same grouping, one stage for each.
#pragma once

#include "compiler/frontend/partition.h"

namespace indexjit {

/// A sorted grouping is reduced in its own order. Expressions in that order are *arranged*.
class Reducer {
 public:
  /// `axis` and `by` are a reduction's arguments. Results get the lineage.
  Reducer(Folding& folding, const Shape& shape, const Item& axis, const Item& by, bool keepdims,
          const Lineage& lineage);

  /// Whether there is a grouping, and `lazy` looks up a scalar or a narrow row for each element,
  /// or is as slow to read.
  [[nodiscard]] bool gathers_narrow_rows(const Lazy& lazy) const;
  /// The group of each element as it was given. One in no group is void.
  [[nodiscard]] const Lazy& keys() const { return given_.keys; }

  Lazy arrange(Lazy lazy);

  /// Combines the present elements of an arranged expression with `start`, in its own type.
  Lazy total(Combine how, Lazy arranged, Element start);
  /// How many elements of an arranged expression each total has, as int64s.
  Lazy count(Lazy arranged);
  /// Each element's flat position among the reduced axes, arranged.
  Lazy position();

  /// Works out an expression of totals now, so that `spread` needn't for each element.
  Lazy stored(Lazy totals);
  /// Gives each element its total. One in no group is void.
  [[nodiscard]] Lazy spread(Lazy totals) const { return working_.spread(std::move(totals)); }
  /// The same for the elements as they were given.
  [[nodiscard]] Lazy spread_back(Lazy totals) const { return given_.spread(std::move(totals)); }

 private:
  /// Where each element's total is.
  struct Placement {
    Lazy keys;
    std::vector<Form> images;  ///< What each axis of the totals becomes.

    [[nodiscard]] Lazy spread(Lazy totals) const;
  };

  void over_axes(const Shape& shape, const Item& axis, bool keepdims);
  void by_groups(const Shape& shape, const Item& axis);
  [[nodiscard]] Placement placed(Lazy numbers, const Shape& shape) const;

  Folding& folding_;
  Lineage lineage_;
  std::shared_ptr<Partition> partition_;
  int first_ = 0, rank_ = 0;  ///< A grouping's axes.
  Int row_;                   ///< The elements of the axes after those.
  bool rearranges_ = false;
  AxisSet reduced_ = 0;
  Shape totals_shape_;
  Placement given_, working_;
};

}  // namespace indexjit
