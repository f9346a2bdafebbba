// Lets a lean loop make its lookups one by one, and the arithmetic on what they give in a vector.
// In `a * x[i]` that leaves each position two loads, where it had three and a store.
#pragma once

#include <optional>
#include <span>

#include "compiler/llvm/scope.h"

namespace indexjit::cpu {

/// Whether the points along this axis are written to elements that follow each other.
bool writes_side_by_side(const Frame& frame, int axis);

class Gathered {
 public:
  /// For a loop along this axis, which is the innermost. None if vectors would gain nothing.
  static std::optional<Gathered> of(const Frame& frame, int axis);

  /// `outer`, for binding single points: it then emits only what vectors can't.
  [[nodiscard]] Scope for_points(const Scope& outer) const { return outer.only(by_point_); }
  /// The vector of those points, which follow each other from `first` on, with all other nodes.
  [[nodiscard]] Scope joined(Builder& b, const Scope& outer, std::span<const Scope> points,
                             Value* first) const;

  /// Whether the part for single points is worth unrolling, however long the rest is.
  [[nodiscard]] bool has_short_lookups() const { return has_short_lookups_; }

 private:
  bool has_short_lookups_ = false;
  int axis_ = 0;
  std::vector<bool> by_point_, in_vectors_;
  std::vector<int> handed_over_;  ///< The nodes of `by_point_` that vectors are made of.
};

}  // namespace indexjit::cpu
