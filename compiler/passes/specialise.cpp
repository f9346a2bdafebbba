#include "compiler/passes/specialise.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/ir/error.h"
#include "compiler/ir/numbers.h"
#include "compiler/passes/costs.h"
#include "compiler/passes/fetches.h"
#include "compiler/passes/ramps.h"
#include "compiler/passes/segments.h"
#include "compiler/passes/short_rows.h"
#include "compiler/passes/spread.h"
#include "compiler/passes/tiles.h"
#include "compiler/passes/traffic.h"
#include "compiler/passes/windows.h"
#include "templates/cpu/support.h"

namespace indexjit {
namespace {

/// Longer rows of a read are cut between threads, like any other run of positions, unless they run
/// in blocks or tiles.
constexpr std::int64_t kMaxRow = 1 << 15;
/// A shorter pass along the positions would take too long to start.
constexpr std::int64_t kMinPass = 12;
/// The constants of a function that is expanded, such as `exp`.
constexpr std::int64_t kMinTerms = 8;
/// From this many elements on, a kernel for one more row width is worth compiling.
constexpr std::int64_t kLargeJob = 1 << 17;
/// Narrow rows gain most from that, and come in few widths.
constexpr std::int64_t kLargeNarrowJob = 1 << 13;
/// So few indices for each position are a triangle's corners or the like, and don't change.
constexpr std::int64_t kMaxBakedIndices = 4;
/// Wider rows of totals gain too little from being baked in.
constexpr std::int64_t kMaxBakedTotalBytes = 1536;
/// Wider rows cost more to copy into a bucket than to find again by their position.
constexpr std::int64_t kMaxDealtBytes = 64;

bool scatters(const Statement& s) {
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (s.repeats(axis)) return true;
  }
  return false;
}

/// Segments are walked, and a long function behind lookups is worked out in vectors, only along the
/// positions.
bool is_better_without_row(const Statement& s, const std::vector<AxisSet>& axes) {
  const int last = s.rank() - 1;
  const std::int64_t width = s.extents.back().value_or(kMinPass);
  if (width < kMinPass || transposes(s, axes) || tile_width(s, axes) != 0) return false;
  const auto is_term = [](const Node& node) { return node.op == Op::Constant && node.proven; };
  return segment_along(s, last) >= 0 || (looks_up_along(s.nodes, axes, last) &&
                                         std::ranges::count_if(s.nodes, is_term) >= kMinTerms);
}

bool has_row(const Statement& s, const std::vector<AxisSet>& axes, bool for_cpu) {
  if (s.compacts) return s.rank() > s.mask_rank;
  if (!s.writes() || s.rank() == 1 || s.repeats(s.rank() - 1)) return false;
  if (for_cpu && !scatters(s) && is_better_without_row(s, axes)) return false;
  return scatters(s) || s.extents.back().value_or(0) < kMaxRow ||
         (for_cpu && (transposes(s, axes) || tile_width(s, axes) != 0));
}

/// Widths are baked in sparingly, and seldom the length of an index, which changes between calls.
/// Totals that are kept `in_registers` gain more from it. A CPU gains at any width, since the end
/// of a row would take it several narrow vectors.
bool bakes_width(const Statement& s, const std::vector<AxisSet>& axes, bool in_registers,
                 bool for_cpu) {
  const std::int64_t width = s.extents.back().value_or(0);
  const std::int64_t elements = product(s.extents).value_or(kLargeJob);
  const bool large = elements >= kLargeJob;
  if (width == 0 || width > kMaxUnrolledRow || s.head >= 0) return false;
  if (for_cpu && reads_few_columns(s, axes)) return true;
  if (looks_up_along(s.nodes, axes, s.rank() - 1))
    return for_cpu && width <= kMaxBakedIndices &&
           (in_registers ? large : elements >= kLargeNarrowJob);
  const bool round = std::has_single_bit(static_cast<std::uint64_t>(width));
  if (width <= 16) return round || width == 3 || elements >= kLargeNarrowJob;
  // A long copy gains as much from aligning its stores, which only a loop can.
  const bool short_row =
      width * s.destination.dtype.size <= (s.reduces() ? 4 : 1) * cpu::kCacheLine;
  if (round && (short_row || in_registers)) return elements >= kLargeNarrowJob;
  return (round || for_cpu) && large;
}

/// Whether a scatter of single elements has so few new indices in each pass along its last axis
/// that a loop would take longer to start than to run.
bool bakes_indices(const Statement& s, const std::vector<AxisSet>& axes) {
  if (s.rank() < 2 || !scatters(s) || s.listing != Listing::None ||
      s.extents.back().value_or(kMaxBakedIndices) >= kMaxBakedIndices ||
      !bakes_width(s, axes, false, true))
    return false;
  const AxisSet both = axis_bit(s.rank() - 2) | axis_bit(s.rank() - 1);
  for (std::size_t id = 0; id < axes.size(); ++id) {
    if (s.nodes[id].op == Op::Lookup && (axes[id] & both) == both) return true;
  }
  return false;
}

/// The segmented loop then takes as much of a wider row at a time as the registers hold, and never
/// only a band of it.
bool bakes_wide_totals(const Statement& s, const std::vector<AxisSet>& axes) {
  const std::int64_t width = s.extents.back().value_or(0);
  return width > kMaxUnrolledRow && width <= kMaxBakedTotalBytes / s.destination.dtype.size &&
         s.head < 0 && !is_long(s) && !looks_up_along(s.nodes, axes, s.rank() - 1) &&
         product(s.extents).value_or(kLargeJob) >= kLargeJob;
}

bool is_large_and_elementwise(const Statement& s) {
  return s.combine == Combine::Set && !s.compacts && s.listing == Listing::None &&
         s.extents.back().value_or(0) >= kLargeNarrowJob &&
         std::ranges::count(s.nodes, Op::Lookup, &Node::op) == 0;
}

/// Whether every offset of the destination lies a whole number of items from the lowest.
bool on_item_grid(const Access& access) {
  const auto whole = [&](const Term& term) {
    return term.coefficient.value_or(0) % access.dtype.size == 0;  // Formulas are dense strides.
  };
  return std::ranges::all_of(access.form.axes, whole) &&
         std::ranges::all_of(access.form.lookups, whole);
}

/// Whether vectors can load what the statement reads along its last axis.
bool suits_vectors(const Statement& s, const std::vector<AxisSet>& axes) {
  const int last = s.rank() - 1;
  return !looks_up_along(s.nodes, axes, last) &&
         std::ranges::all_of(s.nodes, [&](const Node& node) {
           const Int stride = node.form.coefficient(last);
           return !row_of(node.op).divides &&
                  (node.op != Op::Load || stride.is(0) || stride.is(node.dtype.size));
         });
}

Summing summing_of(const Statement& s, const std::vector<AxisSet>& axes, int ragged) {
  if (suits_vectors(s, axes)) return Summing::InVectors;
  return ragged >= 0 && !uses_segment_number(s, ragged) ? Summing::Buffered : Summing::InOrder;
}

bool may_reorder(const Statement& s, const Preferences& preferences) {
  const DType dtype = s.destination.dtype;
  return has_identity(s.combine, dtype) && !preferences.aliased &&
         !(preferences.ordered && order_matters(s.combine, dtype));
}

/// Whether the totals are real or whole numbers that can be reduced where they are, in any order.
bool has_plain_totals(const Statement& s, const Preferences& preferences) {
  const DType dtype = s.destination.dtype;
  return may_reorder(s, preferences) && dtype == accumulator(dtype) && !is_complex(dtype);
}

/// Whether a row of totals can be loaded, combined with in vectors, and stored again.
bool holds_rows(const Statement& s, const std::vector<AxisSet>& axes) {
  const DType dtype = s.destination.dtype;
  return has_identity(s.combine, dtype) && !dtype.swapped && !is_complex(dtype) && !is_long(s) &&
         suits_vectors(s, axes);
}

void describe_tickets(const Statement& s, Specialisation& plan) {
  const std::optional<TicketPlan> tickets = plan_tickets(s);
  if (!tickets) return;
  plan.tickets = tickets->kind;
  plan.facts.ticket_bytes = tickets->bytes;
  plan.facts.ticket_rows = tickets->rows;
  plan.facts.walks_rows = tickets->walks_rows ? 1 : 0;
}

/// The bits of `cpu::Property`.
int properties_of(const Statement& s, const Specialisation& plan, const std::vector<AxisSet>& axes,
                  bool transposed, const Preferences& preferences) {
  using namespace cpu;
  if (s.listing != Listing::None) return s.listing == Listing::Scan ? kScans : kSorts;
  const int bands = plan.banded && plan.facts.tile.is(0) ? kBands : 0;
  if (!scatters(s) || plan.reduces_row) return bands;
  const DType dtype = s.destination.dtype;
  const auto varies_along_row = [&](int id) {
    return plan.has_row && id >= 0 && (axes[id] & axis_bit(s.rank() - 1)) != 0;
  };
  bool whole_rows = !varies_along_row(s.condition);
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    whole_rows = whole_rows && !(s.nodes[id].can_fail() && varies_along_row(id));
  }
  const auto when = [](bool holds, Property property) { return holds ? int{property} : 0; };
  return kScatters | bands | when(preferences.aliased, kAliased) |
         when(s.combine == Combine::Set, kOverwrites) |
         when(rounds_once(s.combine, dtype), kHalfSum) |
         when(may_reorder(s, preferences), kReorderable) | when(is_complex(dtype), kComplex) |
         when(is_half(dtype), kHalves) | when(on_item_grid(s.destination), kOnGrid) |
         when(plan.has_row, kRows) | when(whole_rows, kWholeRows) |
         when(!plan.facts.ticket_bytes.is(0), kTickets) |
         when(!plan.has_row ||
                  (plan.bake_width && s.extents.back().value() * dtype.size <= kMaxDealtBytes),
              kNarrowRows) |
         when(!plan.has_row || s.destination.form.coefficient(s.rank() - 1).is(dtype.size),
              kDenseRows) |
         when(!plan.has_row || (plan.bake_width && s.extents.back().value() <= kMaxRunWidth),
              kFewColumns) |
         when(plan.has_row && holds_rows(s, axes), kHoldsRows) |
         when(transposed || !plan.facts.tile.is(0), kBlocks) |
         when(reduces_segments(s, plan.has_row) && dtype == accumulator(dtype), kSegments);
}

/// `ragged` says that the statement is reduced by the segments that it walks, if any.
void consider_spreading(const Statement& s, const std::vector<AxisSet>& axes, bool ragged,
                        Specialisation& plan) {
  if (plan.walked < 0 || plan.reduces_row || (plan.has_row && (!plan.bake_width || plan.banded)))
    return;
  if (ragged ? !plan.has_row && plan.summing == Summing::Buffered : scatters(s)) return;
  const bool in_order = ragged && !plan.has_row && plan.summing == Summing::InOrder;
  plan.spreads =
      gains_from_spread(s, axes, plan.walked, s.rank() - (plan.has_row ? 2 : 1), in_order);
  // That sums in the same lanes as vectors do.
  if (plan.spreads && ragged && !plan.has_row) plan.summing = Summing::Buffered;
}

/// Whether an index of the destination is the axis's own coordinate, as in `x[arange(n)[:, None],
/// k]`. Points that differ along that axis then never meet, although it `repeats`.
bool is_told_apart(const Statement& s, int axis) {
  return !s.twins && s.listing == Listing::None &&
         std::ranges::any_of(s.destination.form.lookups, [&](const Term& term) {
           const Node& lookup = s.nodes[term.id];
           const Form& form = s.nodes[lookup.a].form;
           return lookup.proven && s.nodes[lookup.a].op == Op::Coordinate && form.lookups.empty() &&
                  form.axes.size() == 1 && form.coefficient(axis).value_or(0) != 0;
         });
}

/// How many of the last position axes leave the destination's offset as it is.
std::size_t axes_with_one_key(const Statement& s, const std::vector<AxisSet>& axes,
                              std::size_t position_axes) {
  AxisSet moves = 0;
  for (const Term& term : s.destination.form.axes) moves |= axis_bit(term.id);
  for (const Term& term : s.destination.form.lookups) moves |= axes[term.id];
  std::size_t first = position_axes;
  while (first > 0 && (moves & axis_bit(static_cast<int>(first) - 1)) == 0) --first;
  return position_axes - first;
}

void describe_destination(const Statement& s, const Form& key, cpu::BasicFacts<Int>& facts) {
  const DType dtype = s.destination.dtype;
  const Range range = range_of(s.destination.form, s);
  facts.destination = s.destination.operand;
  facts.swapped = dtype.swapped ? 1 : 0;
  facts.item_size = dtype.size;
  facts.accumulator_size = accumulator(dtype).size;
  facts.low = range.low;
  facts.span = range.high - range.low + dtype.size;
  if (s.rounds_totals()) facts.span = facts.span.value() / 2;
  const Range keys = range_of(key, s);
  facts.key_low = keys.low;
  facts.key_span = keys.high - keys.low + 1;
  if (!s.reduces()) return;
  const auto bits = to_bits(identity(s.combine, accumulator(dtype)), accumulator(dtype));
  facts.identity_low = bits[0];
  facts.identity_high = bits[1];
}

}  // namespace

bool can_finish(const cpu::BasicFacts<Int>& facts) {
  return facts.strategies.is(bit(cpu::Strategy::Segmented)) && facts.kernel_starts.is(1) &&
         (facts.positions * facts.width).value_or(0) > 0;
}

Specialisation specialise(const Statement& s, const Preferences& preferences) {
  std::vector<AxisSet> axes = dependencies(s.nodes, -1, s.head);
  Specialisation plan{.reduces_row = preferences.for_cpu && has_plain_totals(s, preferences) &&
                                     reduces_rows(s)};
  const bool twins = preferences.for_cpu && s.twins && s.rank() > 1;
  const bool own_row = has_row(s, axes, preferences.for_cpu);
  const bool windows = preferences.for_cpu && !preferences.aliased && scatters_in_windows(s, axes);
  plan.has_row = own_row || plan.reduces_row || twins || windows;
  const bool splits_rows = own_row && !preferences.aliased && !s.compacts;
  const bool transposed =
      splits_rows && transposes(s, axes) &&
      !(preferences.for_cpu && takes_columns_apart(s, axes) && bakes_width(s, axes, false, true));
  plan.facts.tile = splits_rows && !transposed ? tile_width(s, axes) : 0;
  const bool by_blocks = transposed || !plan.facts.tile.is(0);
  plan.facts.strided = by_blocks ? 1 : 0;
  const bool in_registers =
      plan.reduces_row || (preferences.for_cpu && reduces_segments(s, plan.has_row));
  const bool few_columns = windows && s.extents.back().value() <= kMostFixedColumns &&
                           product(s.extents).value_or(kLargeJob) >= kLargeJob;
  plan.bake_width =
      twins || few_columns ||
      (plan.has_row && !by_blocks && bakes_width(s, axes, in_registers, preferences.for_cpu));
  plan.bake_steps = preferences.for_cpu && (plan.has_row || is_large_and_elementwise(s));
  const bool unrolled =
      plan.bake_width ||
      (preferences.bake_all && s.extents.back().value_or(INT64_MAX) <= kMaxUnrolledRow);
  plan.banded = by_blocks || (splits_rows && !unrolled);
  if (preferences.for_cpu && !plan.has_row && !in_registers)
    plan.bake_width = bakes_indices(s, axes);
  if (preferences.for_cpu && own_row && scatters(s)) describe_tickets(s, plan);
  const int properties = properties_of(s, plan, axes, transposed, preferences);
  plan.facts.strategies = cpu::right_strategies(properties);
  const int position_axis = s.rank() - (plan.has_row ? 2 : 1);
  const RaggedWrite ragged_kind = preferences.for_cpu && !preferences.aliased && !by_blocks
                                      ? ragged_write(s, position_axis)
                                      : RaggedWrite::None;
  const bool disjoint = ragged_kind == RaggedWrite::Disjoint;
  // One thread that copies whole stretches beats many that look at the key of each element.
  const bool may_overlap = !plan.has_row && (properties & cpu::kHalfSum) == 0;
  plan.stretches = may_overlap && !in_registers && preferences.for_cpu && !preferences.aliased &&
                   runs_in_stretches(s, axes);
  plan.facts.stretch = plan.stretches ? s.extents.back() : 0;
  const bool by_stretches = disjoint || (may_overlap && ragged_kind == RaggedWrite::Overlapping);
  if (by_stretches) plan.facts.strategies = bit(cpu::Strategy::Direct);
  if (twins) {  // The others take a position's row to lie at one key.
    using enum cpu::Strategy;
    plan.facts.strategies = plan.facts.strategies.value() &
                            (bit(Direct) | bit(Clustered) | bit(Private) | bit(Partitioned));
  }
  if (windows) {  // The others take a row's points to be side by side.
    using enum cpu::Strategy;
    plan.facts.strategies = plan.facts.strategies.value() &
                            (bit(Direct) | bit(Owned) | bit(Distinct) | bit(Listed) | bit(Private));
  }
  plan.facts.holds_totals = cpu::holds_totals(properties) ? 1 : 0;
  plan.facts.twins = twins ? s.extents.back() : 1;
  const bool segmented = (plan.facts.strategies.value() & bit(cpu::Strategy::Segmented)) != 0;
  const bool wide_totals =
      preferences.for_cpu && segmented && plan.banded && bakes_wide_totals(s, axes);
  plan.bake_width = plan.bake_width || wide_totals;
  const bool ragged = segmented && !s.destination.form.lookups.empty();
  if (preferences.for_cpu && !segmented && !plan.reduces_row && !by_stretches && !by_blocks &&
      !twins)
    plan.numbered = segment_to_list(s, position_axis, scatters(s));
  if (ragged || plan.reduces_row || by_stretches ||
      (!scatters(s) && !s.compacts && !by_blocks && plan.numbered < 0)) {
    plan.walked = segment_along(s, position_axis);
    if (plan.walked >= 0) axes = dependencies(s.nodes, plan.walked, s.head);
  }
  if (plan.reduces_row || (segmented && !plan.has_row))
    plan.summing = summing_of(s, axes, ragged ? plan.walked : -1);
  if (preferences.for_cpu && !preferences.aliased && !twins)
    consider_spreading(s, axes, ragged, plan);
  if (preferences.for_cpu && !segmented && !by_stretches &&
      lists_short_rows(s, axes, plan, preferences.tuning)) {
    plan.numbered = std::exchange(plan.walked, -1);
    axes = dependencies(s.nodes, -1, s.head);
  }
  plan.starts = (segmented || plan.reduces_row) && reaches_every_total(s);
  // Those two loops work out the points that they skip too.
  const bool visits_all =
      segmented || plan.reduces_row || (s.condition < 0 && s.listing == Listing::None);
  plan.cover = ragged ? cpu::Cover::Members : visits_all ? cpu::Cover::All : cpu::Cover::None;
  plan_fetches(s, axes, transposed, preferences, plan);
  if (ragged && preferences.for_cpu) plan_short_rows(s, axes, preferences.tuning, plan);
  if (!segmented && preferences.for_cpu)
    plan.uneven_segments = reads_uneven_segments(s, axes, plan, preferences.tuning);

  auto& facts = plan.facts;
  const auto position_extents = std::span(s.extents).first(s.rank() - (plan.has_row ? 1 : 0));
  // Sums of halves have no direct way, and their others need a sample of the keys.
  const bool tells_apart =
      preferences.for_cpu && !preferences.aliased && (properties & cpu::kHalfSum) == 0;
  std::size_t independent = 0;
  while (independent < position_extents.size() &&
         (disjoint || !s.repeats(static_cast<int>(independent)) ||
          (tells_apart && is_told_apart(s, static_cast<int>(independent))))) {
    ++independent;
  }
  const bool plain = preferences.for_cpu && !preferences.aliased && !by_blocks && !in_registers &&
                     !plan.bake_width && !by_stretches && !plan.stretches &&
                     std::ranges::count(plan.fetches, Fetch::Type::Demand, &FetchPlan::type) ==
                         std::ssize(plan.fetches);
  facts.abreast = plain ? passes_abreast(s, axes) : 1;
  facts.positions = product(position_extents);
  facts.width = plan.has_row ? s.extents.back() : 1;
  const bool two_bands =
      s.extents.back().value_or(0) * s.destination.dtype.size >= 2 * cpu::kMinBandBytes;
  facts.banded = s.head < 0 && !wide_totals && (plan.banded || (splits_rows && two_bands)) ? 1 : 0;
  facts.slice = product(position_extents.subspan(independent));
  facts.pass = position_extents.empty() ? 1 : position_extents.back();
  facts.run = product(position_extents.last(axes_with_one_key(s, axes, position_extents.size())));
  if (!preferences.aliased) estimate_costs(s, axes, preferences.tuning, plan);
  describe_traffic(s, preferences, plan);
  facts.offsets = -1;
  if (ragged) {
    const Node& first = s.nodes[s.nodes[plan.walked].b];
    facts.offsets = first.operand;
    facts.first_offset = first.form.constant;
    facts.offset_size = first.dtype.size;
    facts.segments = s.nodes[plan.walked].bound;
  }
  facts.unset_bytes = s.start != Start::Given && !s.rounds_totals() ? s.started_bytes : 0;
  facts.starts_at_zero = s.start == Start::Zero ? 1 : 0;
  facts.kernel_starts = plan.starts ? 1 : 0;
  facts.averages = s.finish == Finish::Average ? 1 : 0;
  facts.rounds = s.rounds_totals() ? 1 : 0;
  if ((s.finish != Finish::None || s.rounds_totals()) && !can_finish(facts))
    internal_error("a finish without its loop");
  static_assert(int(cpu::Hint::Rare) == int(Duplicates::Rare) &&
                int(cpu::Hint::Frequent) == int(Duplicates::Frequent) &&
                int(cpu::Hint::Sorted) == int(Duplicates::Sorted));
  facts.hint = static_cast<int>(preferences.duplicates);
  facts.exact = order_matters(s.combine, s.destination.dtype) ? 0 : 1;
  facts.sieves = can_be_sieved(s) && !plan.has_row ? 1 : 0;
  if (s.writes())
    describe_destination(s, plan.has_row ? key_of_row(s, axes) : s.destination.form, facts);
  return plan;
}

}  // namespace indexjit
