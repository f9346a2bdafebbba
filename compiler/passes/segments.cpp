#include "compiler/passes/segments.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/node_list.h"
#include "compiler/passes/program.h"

namespace indexjit {
namespace {

/// A segment of up to this length is never cut between threads anyway.
constexpr std::int64_t kMaxReducedRow = 8192;
/// Segments of this length, on average, are reduced faster along themselves than after a
/// transposition.
constexpr std::int64_t kMinColumn = 4;
/// Up to this mean length, a read loses less by listing each position's segment than by a
/// mispredicted branch for each segment.
constexpr std::int64_t kMostListedLength = 5;
/// A wider row takes so long that the branch hardly counts.
constexpr std::int64_t kMostListedRowBytes = 64;

/// The axes that are reduced, if each key's points differ along those alone, and no others share
/// that key. Otherwise none.
AxisSet reduced_axes(const Statement& s) {
  if (!s.reduces() || s.extents[0].value_or(2) < 2) return 0;
  AxisSet reduced = 0;
  for (int axis = 0; axis < s.rank(); ++axis) reduced |= s.repeats(axis) ? axis_bit(axis) : 0;
  const std::vector<Term>& lookups = s.destination.form.lookups;
  if (lookups.empty()) return reduced;
  const Node& key = s.nodes[lookups[0].id];
  const bool ragged = lookups.size() == 1 && key.proven && std::has_single_bit(reduced) &&
                      key.a == segment_along(s, std::countr_zero(reduced));
  return ragged ? reduced : 0;
}

bool is_read_along(const Statement& s, int axis) {
  return std::ranges::any_of(s.nodes, [&](const Node& node) {
    return node.op == Op::Load && node.form.coefficient(axis).is(node.dtype.size);
  });
}

/// Whether each column of the row is best reduced by itself, as in a Fortran-ordered array.
bool has_long_columns(const Statement& s, AxisSet reduced, int row) {
  const int along = static_cast<int>(std::bit_width(reduced)) - 1;
  const std::vector<Term>& lookups = s.destination.form.lookups;
  const std::int64_t segments =
      lookups.empty() ? 1 : s.nodes[lookups[0].id].bound.value_or(INT64_MAX);
  if (s.head >= 0 || s.extents[along].value_or(0) / kMinColumn < segments) return false;
  const std::vector<AxisSet> axes = dependencies(s.nodes, segment_along(s, along));
  bool has_columns = false;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    const Node& node = s.nodes[id];
    if ((axes[id] & axis_bit(along)) == 0) continue;
    if (node.op == Op::Lookup) return false;
    if (node.op != Op::Load) continue;
    if (!node.form.coefficient(along).is(node.dtype.size)) return false;
    has_columns = has_columns || (axes[id] & axis_bit(row)) != 0;
  }
  return has_columns;
}

}  // namespace

int segment_along(const Statement& s, int axis) {
  const Form along{.axes = {{axis, 1}}};
  const auto found = std::ranges::find_if(s.nodes, [&](const Node& node) {
    return node.op == Op::Segment && s.nodes[node.a].op == Op::Coordinate &&
           s.nodes[node.a].form == along;
  });
  return found == s.nodes.end() ? -1 : static_cast<int>(found - s.nodes.begin());
}

int segment_to_list(const Statement& s, int axis, bool scatters) {
  const int segment = segment_along(s, axis);
  if (segment < 0 || !s.writes() || s.listing != Listing::None || is_long(s)) return -1;
  const std::int64_t segments = s.nodes[segment].bound.value_or(INT32_MAX);
  if (segments >= INT32_MAX) return -1;
  const bool has_row = axis + 1 < s.rank();
  if (scatters || s.compacts) {
    const std::int64_t width = has_row ? s.extents.back().value_or(INT64_MAX) : 1;
    return width <= kMostListedRowBytes / s.destination.dtype.size ? segment : -1;
  }
  if (has_row || s.extents[axis].value_or(INT64_MAX) / kMostListedLength > segments) return -1;
  // A read gains only if it goes one by one anyway, and no index depends on the segment.
  const std::vector<AxisSet> axes = dependencies(s.nodes, segment);
  bool gathers = false;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    if (s.nodes[id].op != Op::Lookup || (axes[id] & axis_bit(axis)) == 0) continue;
    if ((axes[id] & kSegmentAxis) != 0) return -1;
    gathers = true;
  }
  return gathers ? segment : -1;
}

std::vector<int> segmented_order(const Statement& s) {
  const AxisSet reduced = reduced_axes(s);
  if (reduced == 0) return {};
  std::vector<int> order;
  for (int axis = 0; axis < s.rank(); ++axis) {
    if ((reduced & axis_bit(axis)) == 0) order.push_back(axis);
  }
  const int last = s.rank() - 1;
  const int row = order.empty() ? -1 : order.back();
  const bool has_row = row == last
                           ? !has_long_columns(s, reduced, row)
                           : row >= 0 && is_read_along(s, row) && !is_read_along(s, last) &&
                                 s.destination.form.coefficient(row).is(s.destination.dtype.size);
  if (has_row) order.pop_back();
  for (int axis = 0; axis < s.rank(); ++axis) {
    if ((reduced & axis_bit(axis)) != 0) order.push_back(axis);
  }
  if (has_row) order.push_back(row);
  return order;
}

std::optional<Statement> with_parts_as_row(Statement s) {
  Access& to = s.destination;
  if (!is_complex(to.dtype) || to.dtype.swapped || s.combine != Combine::Add ||
      to.form.lookups.empty())
    return {};
  const int row = s.rank();
  s.extents.emplace_back(2);
  to.dtype = component(to.dtype);
  add_term(to.form.axes, row, to.dtype.size);
  NodeList nodes(s.nodes);
  const int is_imaginary = nodes.cast(nodes.coordinate({.axes = {{row, 1}}}), boolean);
  const int real = nodes.cast(s.value, to.dtype);
  s.value = nodes.select(is_imaginary, nodes.apply(Op::Imaginary, s.value), real);
  return s;
}

bool reduces_segments(const Statement& s, bool has_row) {
  const AxisSet reduced = reduced_axes(s);
  const AxisSet positions = axis_bit(s.rank() - (has_row ? 1 : 0)) - 1;
  return reduced != 0 && (reduced | (reduced - 1)) == positions;
}

bool reduces_rows(const Statement& s) {
  return s.rank() > 1 && s.destination.form.lookups.empty() &&
         reduced_axes(s) == axis_bit(s.rank() - 1) &&
         s.extents.back().value_or(INT64_MAX) <= kMaxReducedRow;
}

bool reaches_every_total(const Statement& s) {
  const Form& form = s.destination.form;
  if (s.start == Start::Given || !std::has_single_bit(reduced_axes(s))) return false;
  // The segments' own count, since the destination may have further rows.
  Int totals = form.lookups.empty() ? 1 : s.nodes[s.nodes[form.lookups[0].id].a].bound;
  for (const Term& term : form.axes) totals = totals * s.extents[term.id];
  return totals * s.destination.dtype.size == s.started_bytes;
}

bool uses_segment_number(const Statement& s, int segment) {
  std::vector<bool> uses(s.nodes.size());
  uses[segment] = true;
  for (std::size_t id = segment + 1; id < uses.size(); ++id) {
    const Node& node = s.nodes[id];
    if (node.op == Op::Guard && node.b == segment) {
      uses[id] = uses[node.a];
    } else {
      node.for_each_input([&](int input) { uses[id] = uses[id] || uses[input]; });
    }
    if (uses[id] && node.can_fail()) return true;
  }
  return uses[s.value] || (s.condition >= 0 && uses[s.condition]);
}

}  // namespace indexjit
