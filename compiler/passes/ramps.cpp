#include "compiler/passes/ramps.h"

#include "compiler/passes/segments.h"

namespace indexjit {
namespace {

/// Shorter passes take longer to start than their elements would one by one.
constexpr std::int64_t kMinStretch = 16;

bool is_number_of(const Statement& s, int lookup, int segment) {
  return s.nodes[lookup].proven && s.nodes[lookup].a == segment;
}

/// Whether the node is the distance from the segment's first position, wherever it is not void.
bool is_place_in(const Statement& s, int id, int segment) {
  while (s.nodes[id].op == Op::When) id = s.nodes[id].a;
  const Node& place = s.nodes[id];
  if (place.op != Op::Subtract || !(s.nodes[place.a] == s.nodes[s.nodes[segment].a])) return false;
  const Node& offsets = s.nodes[s.nodes[segment].b];
  const Node& own = s.nodes[place.b];
  const Node& start = own.op == Op::Cast && own.dtype == i64 ? s.nodes[own.a] : own;
  return start.op == Op::Load && start.operand == offsets.operand && start.dtype == offsets.dtype &&
         start.form.constant == offsets.form.constant && start.form.axes.empty() &&
         start.form.lookups.size() == 1 && is_number_of(s, start.form.lookups[0].id, segment) &&
         start.form.lookups[0].coefficient.is(offsets.dtype.size);
}

}  // namespace

bool runs_in_stretches(const Statement& s, const std::vector<AxisSet>& axes) {
  return (!s.writes() || s.repeats(s.rank() - 1)) && s.listing == Listing::None && !s.twins &&
         !s.compacts && s.condition < 0 && s.extents.back().value_or(0) >= kMinStretch &&
         std::ranges::count(s.nodes, Op::Segment, &Node::op) == 0 && has_plain_ramps(s, axes);
}

RaggedWrite ragged_write(const Statement& s, int axis) {
  const int segment = segment_along(s, axis);
  if (segment < 0 || s.listing != Listing::None || s.twins) return RaggedWrite::None;
  for (int each = 0; each < s.rank(); ++each) {
    if (s.repeats(each) != (each == axis)) return RaggedWrite::None;
  }
  const std::vector<AxisSet> axes = dependencies(s.nodes, segment);
  const std::vector<Term>& lookups = s.destination.form.lookups;
  const auto varies = [&](const Term& term) { return (axes[term.id] & kRealAxes) != 0; };
  if (std::ranges::count_if(lookups, varies) != 1) return RaggedWrite::None;
  const int ramp = std::ranges::find_if(lookups, varies)->id;
  const Node& lookup = s.nodes[ramp];
  if (!rising_nodes(s.nodes, axes, axis)[ramp]) return RaggedWrite::None;
  const bool disjoint = (lookup.mode == Mode::Raise || lookup.mode == Mode::Fill) &&
                        is_place_in(s, lookup.a, segment) &&
                        std::ranges::any_of(lookups, [&](const Term& term) {
                          return is_number_of(s, term.id, segment);
                        });
  return disjoint ? RaggedWrite::Disjoint : RaggedWrite::Overlapping;
}

}  // namespace indexjit
