// Adds the stages that make a grouping's lists of int64s.
#pragma once

#include "compiler/frontend/joint.h"

namespace indexjit {

/// The narrower of int32 and int64 that is known to hold the numbers below `bound`.
DType type_below(const Int& bound);
/// So many elements of a C-ordered buffer, from number `first` on.
Lazy stretch_of(int buffer, DType dtype, const Int& first, Shape shape);

/// A buffer with the running totals of a settled list, from 0 to their sum.
int running_totals(Folding& folding, Lazy list);

/// A buffer with the flat positions of the `keys`, stably sorted. They are below `bound`, and not
/// void.
int sort_positions(Folding& folding, Lazy keys, const Int& bound);

/// The element of a C-ordered buffer, or of a list, at the flat position that a node holds.
int element_at(const Folding& folding, NodeList& nodes, int buffer, int position);
/// buffer[positions], as a list.
Lazy gathered(const Folding& folding, int buffer, Lazy positions);
/// A new scratch buffer with the expression's values.
int stored(Folding& folding, Lazy lazy, const char* purpose);
/// A scalar buffer with the lowest or highest of the elements that are present, and of `start`.
int extreme_of(Folding& folding, Lazy lazy, Combine how, Element start, bool measures);
/// buffer[positions] = values, for a C-ordered buffer and two lists.
void scatter(Folding& folding, int buffer, Lazy positions, Lazy values);

/// `lazy` with its `rank` axes from `first` on replaced by one, which takes the elements at the
/// flat `positions`.
Lazy take_flat(Folding& folding, Lazy lazy, int first, int rank, Lazy positions);

}  // namespace indexjit
