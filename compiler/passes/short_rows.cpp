#include "compiler/passes/short_rows.h"

#include <algorithm>
#include <bit>

#include "compiler/passes/segments.h"

namespace indexjit {
namespace {

/// Wider rows take so long to arrive that a mispredicted branch hardly counts.
constexpr std::int64_t kMaxRowBytes = 64, kMaxBufferedRowBytes = 32;
/// Terms of more nodes are better worked out once, and buffered. Where they depend on the segment
/// they can't be, and then repay some more.
constexpr int kMostRepeatedNodes = 4, kMostNodesBySegment = 8;
/// Picoseconds to take a row of up to 16 bytes, and for each byte of a wider one.
constexpr std::int64_t kLeastRowCost = 200, kByteCost = 9;
/// Rows of a large table count so many times: the usual loop's branches hide behind their waits.
constexpr std::int64_t kWaitingFactor = 3;
/// Listing spares a branch for each segment, and repeats its lookups for each row. That pays up to
/// this mean length, and these mean sizes: the second where an index follows from the segment.
constexpr std::int64_t kMostListedLength = 16;
constexpr std::int64_t kMostListedBytes = 512, kMostListedBytesBySegment = 160;

/// Scalars go side by side only in so many segments, which repay the sample and the further code,
/// and up to this mean length.
constexpr std::int64_t kMinUnevenSegments = 2048, kMostUnevenMean = cpu::kMostUnevenLength / 2;
/// Below this mean size, a read seldom needs more than the one vector that it takes anyway.
constexpr std::int64_t kMinUnevenBytes = 36;
/// Picoseconds to take a vector of them, for each byte of one.
constexpr std::int64_t kVectorCost = 150;

struct TermNodes {
  int count = 0;
  bool can_fail = false;
};

/// The nodes that vary along the `inner` axes.
TermNodes term_nodes(const Statement& s, const std::vector<AxisSet>& axes, AxisSet inner) {
  TermNodes nodes;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    const Op op = s.nodes[id].op;
    if ((axes[id] & inner) == 0 || op == Op::Coordinate || op == Op::Guard) continue;
    nodes.can_fail = nodes.can_fail || op == Op::Lookup || row_of(op).divides;
    ++nodes.count;
  }
  return nodes;
}

ShortRowTerms terms_of(const Statement& s, const std::vector<AxisSet>& axes, int walked) {
  const auto [nodes, can_fail] =
      term_nodes(s, axes, axis_bit(s.rank() - 2) | axis_bit(s.rank() - 1));
  if (!can_fail && nodes <= kMostRepeatedNodes) return ShortRowTerms::InPlace;
  if (!uses_segment_number(s, walked)) return ShortRowTerms::Buffered;
  return !can_fail && nodes <= kMostNodesBySegment ? ShortRowTerms::InPlace : ShortRowTerms::None;
}

/// Whether it walks segments of rows that are baked in, and more than a CPU could learn.
bool has_many_segments(const Statement& s, const Specialisation& plan, const cpu::Tuning& tuning) {
  return plan.walked >= 0 && plan.has_row && plan.bake_width && !plan.banded && s.head < 0 &&
         !is_long(s) && s.nodes[plan.walked].bound.value_or(INT64_MAX) >= tuning.learned_segments;
}

/// Whether an index follows from the segment in a way that must be checked.
bool indexes_by_segment(const Statement& s, const std::vector<AxisSet>& axes) {
  for (std::size_t id = 0; id < axes.size(); ++id) {
    if (s.nodes[id].op == Op::Lookup && !s.nodes[id].proven && (axes[id] & kSegmentAxis) != 0)
      return true;
  }
  return false;
}

/// 0 if an export doesn't know it.
std::int64_t mean_length(const Statement& s, int walked) {
  return s.extents[s.rank() - 2].value_or(0) / s.nodes[walked].bound.value_or(INT64_MAX);
}

void plan_uneven_segments(const Statement& s, const std::vector<AxisSet>& axes,
                          Specialisation& plan) {
  if (plan.walked < 0 || plan.summing == Summing::InOrder) return;
  const std::int64_t segments = s.nodes[plan.walked].bound.value_or(INT64_MAX);
  // Unless they are buffered, the terms in the lanes past a segment's end are worked out too.
  const int nodes =
      plan.summing == Summing::Buffered ? 1 : term_nodes(s, axes, axis_bit(s.rank() - 1)).count;
  if (segments < kMinUnevenSegments || s.extents.back().value_or(0) / kMostUnevenMean > segments ||
      nodes > kMostRepeatedNodes)
    return;
  plan.uneven_segments = true;
  plan.facts.short_row_cost = kVectorCost * std::max<std::int64_t>(s.destination.dtype.size, 4);
}

}  // namespace

bool reads_uneven_segments(const Statement& s, const std::vector<AxisSet>& axes,
                           const Specialisation& plan, const cpu::Tuning& tuning) {
  if (plan.walked < 0 || plan.has_row || plan.spreads || s.combine != Combine::Set) return false;
  const std::int64_t segments = s.nodes[plan.walked].bound.value_or(0);
  const std::int64_t mean = s.extents.back().value_or(0) / std::max<std::int64_t>(segments, 1);
  return segments >= tuning.learned_segments && mean <= kMostUnevenMean &&
         mean * s.destination.dtype.size >= kMinUnevenBytes &&
         term_nodes(s, axes, axis_bit(s.rank() - 1)).count <= kMostNodesBySegment;
}

bool lists_short_rows(const Statement& s, const std::vector<AxisSet>& axes,
                      const Specialisation& plan, const cpu::Tuning& tuning) {
  if (!has_many_segments(s, plan, tuning) || plan.spreads || !s.writes() ||
      s.listing != Listing::None || s.nodes[plan.walked].bound.value_or(INT32_MAX) >= INT32_MAX ||
      !s.extents[s.rank() - 2].known())
    return false;
  const std::int64_t bytes = s.extents.back().value() * s.destination.dtype.size;
  const std::int64_t most =
      indexes_by_segment(s, axes) ? kMostListedBytesBySegment : kMostListedBytes;
  return bytes <= kMaxRowBytes &&
         mean_length(s, plan.walked) <= std::min(kMostListedLength, most / bytes);
}

void plan_short_rows(const Statement& s, const std::vector<AxisSet>& axes,
                     const cpu::Tuning& tuning, Specialisation& plan) {
  if (!plan.has_row) return plan_uneven_segments(s, axes, plan);
  if (!has_many_segments(s, plan, tuning)) return;
  const ShortRowTerms terms = plan.spreads ? ShortRowTerms::Spread : terms_of(s, axes, plan.walked);
  const bool buffers = terms == ShortRowTerms::Buffered;
  const auto bytes = static_cast<std::int64_t>(
      std::bit_ceil<std::uint64_t>(s.extents.back().value() * s.destination.dtype.size));
  if (terms == ShortRowTerms::None || bytes > (buffers ? kMaxBufferedRowBytes : kMaxRowBytes))
    return;
  const bool waits = std::ranges::count(plan.fetches, Fetch::Type::Rows, &FetchPlan::type) > 0;
  const std::int64_t row_cost =
      std::max(kLeastRowCost, kByteCost * bytes) * (waits ? kWaitingFactor : 1);
  // Longer segments wouldn't go that way, whose code takes registers from the usual loop.
  if (mean_length(s, plan.walked) > tuning.mispredicted_cost / (row_cost * (buffers ? 2 : 1)))
    return;
  plan.short_rows = terms;
  plan.facts.short_row_cost = row_cost;
  plan.facts.buffers_rows = buffers ? 1 : 0;
}

}  // namespace indexjit
