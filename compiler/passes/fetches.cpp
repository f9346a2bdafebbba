#include "compiler/passes/fetches.h"

#include <algorithm>

#include "compiler/passes/segments.h"
#include "compiler/passes/tiles.h"
#include "compiler/passes/windows.h"

namespace indexjit {
namespace {

/// The hardware prefetches most of a longer stretch of rows by itself.
constexpr std::int64_t kMaxStack = 4096;
/// An axis is short if a whole pass along it takes no more of the cache than this.
constexpr std::int64_t kMaxShortPass = 1 << 15;

std::int64_t length_of(const Range& range) { return (range.high - range.low).value_or(INT64_MAX); }

/// Whether the form, and each lookup that varies along the axis, has at a coordinate past the end
/// just the value that it has at a later point.
bool runs_on(const Statement& s, const Form& form, int axis) {
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  std::vector<bool> needed(s.nodes.size());
  for (std::size_t id = 0; id < needed.size(); ++id)
    needed[id] = s.nodes[id].op == Op::Lookup && (axes[id] & axis_bit(axis)) != 0;
  for (const Term& term : form.lookups) needed[term.id] = true;
  needed = with_inputs(s.nodes, std::move(needed));
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (needed[id] && !continues(s.nodes[id].form, axis - 1, axis, s.extents[axis])) return false;
  }
  return continues(form, axis - 1, axis, s.extents[axis]);
}

/// Prefetching for every load would double a long statement's code, and its loads mostly share
/// lines.
void thin_out(std::vector<FetchPlan>& fetches) {
  constexpr std::ptrdiff_t kMostPrefetches = 8;
  const auto prefetches = [](const FetchPlan& fetch) {
    return fetch.type != Fetch::Type::Demand && fetch.type != Fetch::Type::Crosswise;
  };
  const std::ptrdiff_t every = std::ranges::count_if(fetches, prefetches) / kMostPrefetches + 1;
  std::ptrdiff_t seen = 0;
  for (FetchPlan& fetch : fetches) {
    if (prefetches(fetch) && seen++ % every != 0) fetch = {};
  }
}

/// Plans the fetches of one access.
class Planner {
 public:
  Planner(const Statement& s, const std::vector<AxisSet>& axes, const Specialisation& plan,
          const cpu::Tuning& tuning, const Form& form, DType dtype)
      : s_(s),
        axes_(axes),
        tuning_(tuning),
        form_(form),
        size_(dtype.size),
        row_(plan.has_row),
        walked_(plan.walked),
        last_(s.rank() - 1),
        position_(last_ - (row_ ? 1 : 0)) {}

  [[nodiscard]] FetchPlan without_lookups(bool loads) const {
    const bool streams = loads && row_ && !is_long(s_) && form_.coefficient(last_).is(size_) &&
                         (s_.extents[last_] * size_).value_or(0) > cpu::kCacheLine &&
                         length_of(range_of(form_, s_)) > tuning_.shared_cache / 4;
    return {streams ? Fetch::Type::Stream : Fetch::Type::Demand};
  }

  /// An element that `decides` a branch is slow to turn out wrong while it has yet to arrive.
  [[nodiscard]] FetchPlan with_lookups(bool loads, bool decides) const {
    FetchPlan fetch = looks_up_along(last_)               ? of_elements(loads, decides)
                      : row_ && looks_up_along(position_) ? of_rows()
                      : loads && has_long_passes()        ? FetchPlan{Fetch::Type::Stream}
                                                          : of_stacks();
    fetch.rises =
        loads && fetch.type == Fetch::Type::Rows &&
        std::ranges::all_of(form_.lookups, [&](const Term& term) { return is_segment(term); });
    fetch.by_segment = starts_anew_in_each_segment();
    return fetch;
  }

  /// Whether a pass along the axis ends before prefetches within it could have arrived.
  [[nodiscard]] bool is_short(int axis) const {
    const std::int64_t extent = s_.extents[axis].value_or(kMaxShortPass);
    return axis > 0 && walked_ < 0 && extent <= kMaxShortPass / bytes_at_each(axis);
  }

 private:
  [[nodiscard]] bool is_segment(const Term& term) const {
    return s_.nodes[term.id].a == segment_along(s_, position_);
  }

  /// The hardware follows a segment's number by itself. A scatter may read wider rows in another
  /// order.
  [[nodiscard]] bool only_rises(const Term& term) const {
    return is_segment(term) &&
           (!row_ || !s_.repeats(position_) ||
            (s_.extents[last_] * size_).value_or(INT64_MAX) < kMinTicketedBytes);
  }

  /// The range of the lookups that vary along the axis.
  [[nodiscard]] Range lookup_range(int axis) const {
    Form varying;
    for (const Term& term : form_.lookups) {
      if ((axes_[term.id] & axis_bit(axis)) != 0 && !only_rises(term))
        varying.lookups.push_back(term);
    }
    return range_of(varying, s_);
  }

  [[nodiscard]] bool looks_up_along(int axis) const { return length_of(lookup_range(axis)) != 0; }

  /// Prefetching from a table that stays in the core's own cache only adds work.
  [[nodiscard]] bool is_far(const Range& range) const {
    return length_of(range) > tuning_.core_cache;
  }

  /// Whether each lookup leads to so many neighbouring elements that few prefetches overrun them.
  /// The hardware follows such a pass well, unless another array's prefetches compete with it.
  [[nodiscard]] bool has_long_passes() const {
    const auto is_prefetched = [&](const Node& node) {
      return node.op == Op::Load && node.form.lookups.empty() &&
             node.form.coefficient(last_).is(node.dtype.size);
    };
    return !row_ && walked_ < 0 && form_.coefficient(last_).is(size_) &&
           s_.extents[last_].value_or(0) > kMaxShortPass / size_ && is_far(range_of(form_, s_)) &&
           std::ranges::any_of(s_.nodes, is_prefetched);
  }

  /// The cache that each coordinate of the axis takes: a line, or a row.
  [[nodiscard]] std::int64_t bytes_at_each(int axis) const {
    const std::int64_t width = axis == last_ ? 1 : s_.extents[last_].value_or(kMaxShortPass);
    return std::max(std::min(width, kMaxShortPass) * size_, cpu::kCacheLine);
  }

  /// Whether short passes along the axis take lines that the hardware can't foresee, however few
  /// each of them has to choose from.
  [[nodiscard]] bool wanders(int axis) const {
    // The same indices in every pass make steady strides.
    if (!is_short(axis) || !looks_up_along(axis - 1)) return false;
    const std::int64_t taken = s_.extents[axis].value() * bytes_at_each(axis);
    return is_far(lookup_range(axis - 1)) ||
           (length_of(lookup_range(axis)) > 2 * taken && is_far(range_of(form_, s_)));
  }

  [[nodiscard]] FetchPlan of_elements(bool loads, bool decides) const {
    const Range inner = lookup_range(last_);
    const std::int64_t window = length_of(inner);
    const bool dense =
        row_ && form_.coefficient(last_).is(0) && fills_window(window, s_.extents[last_]);
    // Each of many smaller tables is as far away when its turn comes.
    const bool many =
        (inner.high - inner.low).value_or(0) > kMaxWindow || (!dense && wanders(last_));
    // A prefetch doubles the work for a single element, so that pays only for larger tables.
    if (length_of(many ? range_of(form_, s_) : inner) >
        (decides ? tuning_.core_cache / 2 : 2 * tuning_.core_cache))
      return {Fetch::Type::Elements};
    if (loads && size_ == 1 && form_.axes.empty() && form_.lookups.size() == 1 &&
        form_.lookups[0].coefficient.is(1) && window < 256)
      return {Fetch::Type::Shuffle};
    if (!dense || !is_far(range_of(form_, s_))) return {};
    const std::int64_t step = (window + size_ - 1) / s_.extents[last_].value() + 1;
    return {Fetch::Type::Window, inner.low, step, step <= 16 ? 16 : 64};
  }

  [[nodiscard]] FetchPlan of_rows() const {
    Range picked = lookup_range(position_);
    // Each column of a strided row is a table of its own.
    const Int reach = picked.high - picked.low;
    if (std::abs(form_.coefficient(last_).value_or(0)) > reach.value_or(0))
      picked = {0, reach * std::min(s_.extents[last_].value_or(kTile), kTile)};
    return {is_far(picked) || wanders(position_) ? Fetch::Type::Rows : Fetch::Type::Demand};
  }

  /// For what a pass along the position axis reads behind one lookup. That must lie close together
  /// and end too soon for the hardware to prefetch it, as a node's heads do.
  [[nodiscard]] FetchPlan of_stacks() const {
    if (position_ < 1 || !is_far(lookup_range(position_ - 1))) return {};
    Form inner;
    std::ranges::copy_if(form_.axes, std::back_inserter(inner.axes),
                         [&](const Term& term) { return term.id >= position_; });
    const Range range = range_of(inner, s_);
    const std::int64_t bytes = length_of(range);
    const std::int64_t points = std::min(s_.extents[position_].value_or(0), kMaxStack);
    if (bytes >= kMaxStack || bytes > 2 * points * bytes_at_each(position_)) return {};
    return {Fetch::Type::Stacks, range.low, bytes + size_};
  }

  /// Whether the walked segment looks up where its positions lie in a large table.
  [[nodiscard]] bool starts_anew_in_each_segment() const {
    if (walked_ < 0 || !is_far(range_of(form_, s_))) return false;
    std::vector<bool> needed(s_.nodes.size());
    for (const Term& term : form_.lookups) needed[term.id] = true;
    needed = with_inputs(s_.nodes, std::move(needed));
    const Int& offsets = s_.nodes[s_.nodes[walked_].b].operand;
    bool looks_up = false;
    for (std::size_t id = 0; id < needed.size(); ++id) {
      const Node& node = s_.nodes[id];
      if (!needed[id] || node.op != Op::Load) continue;
      if (!node.form.coefficient(position_).is(0)) return false;
      looks_up = looks_up || (node.operand != offsets && (axes_[id] & kSegmentAxis) != 0);
    }
    return looks_up;
  }

  const Statement& s_;
  const std::vector<AxisSet>& axes_;
  const cpu::Tuning& tuning_;
  const Form& form_;
  std::int64_t size_;
  bool row_;
  int walked_, last_, position_;
};

}  // namespace

void plan_fetches(const Statement& s, const std::vector<AxisSet>& axes, bool transposed,
                  const Preferences& preferences, Specialisation& plan) {
  const auto fetch = [&](const Form& form, DType dtype, bool loads) -> FetchPlan {
    if (transposed && is_crosswise(s, form, dtype)) return {Fetch::Type::Crosswise};
    if (s.compacts && form.lookups.empty()) return {};
    if (!loads && s.twins && preferences.for_cpu && s.rank() > 1) {
      // Several lines of each position are under way at once even without prefetches.
      const bool far = length_of(range_of(form, s)) > 4 * preferences.tuning.core_cache;
      return {far ? Fetch::Type::Rows : Fetch::Type::Demand};
    }
    const Planner planner(s, axes, plan, preferences.tuning, form, dtype);
    if (form.lookups.empty()) return planner.without_lookups(loads);
    FetchPlan own =
        planner.with_lookups(loads, row_of(s.combine).compares && (loads || is_real(dtype)));
    if (own.type != Fetch::Type::Elements && own.type != Fetch::Type::Rows)
      return s.compacts ? FetchPlan{} : own;
    const int axis = s.rank() - (own.type == Fetch::Type::Elements ? 1 : 2);
    if (axis > 0 && plan.walked < 0 && runs_on(s, form, axis)) {
      plan.runs_on |= axis_bit(axis);
    } else if (planner.is_short(axis)) {
      plan.short_axes |= axis_bit(axis);
    }
    return own;
  };
  plan.fetches.reserve(s.nodes.size() + 1);
  for (const Node& node : s.nodes) {
    plan.fetches.push_back(node.op == Op::Load ? fetch(node.form, node.dtype, true) : FetchPlan{});
  }
  if (is_long(s)) thin_out(plan.fetches);
  plan.fetches.push_back(fetch(s.destination.form, s.destination.dtype, false));
  plan.runs_on &= ~plan.short_axes;
}

}  // namespace indexjit
