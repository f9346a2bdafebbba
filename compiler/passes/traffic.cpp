#include "compiler/passes/traffic.h"

#include <algorithm>

#include "templates/cpu/support.h"

namespace indexjit {
namespace {

/// Stands for a size that an export doesn't know.
constexpr std::int64_t kAny = INT64_MAX / 2;
/// A scatter of wider rows has enough lines under way at the usual distance.
constexpr std::int64_t kMostFarScatteredBytes = 128;

std::int64_t reach(const Form& form, const Statement& s) {
  const Range range = range_of(form, s);
  return (range.high - range.low).value_or(kAny);
}

/// Each point takes an element, and whatever is at a place of its own a cache line.
std::int64_t touched_bytes(const Node& load, const Statement& s, Fetch::Type fetch,
                           const Int& positions) {
  const std::int64_t points = product(s.extents).value_or(kAny);
  const bool by_point = fetch == Fetch::Type::Elements || fetch == Fetch::Type::Window;
  const std::int64_t places = by_point                     ? points
                              : fetch == Fetch::Type::Rows ? positions.value_or(kAny)
                                                           : 0;
  return std::min(reach(load.form, s), std::max(cpu::times(points, load.dtype.size),
                                                cpu::times(places, cpu::kCacheLine)));
}

bool fills_in_order(const Statement& s) {
  const auto& [operand, dtype, form] = s.destination;
  if (s.combine != Combine::Set || (s.condition >= 0 && !s.compacts) ||
      s.listing != Listing::None || !form.lookups.empty())
    return false;
  const Shape strides = dense_strides(s.extents, dtype.size);
  const int first = s.compacts ? s.mask_rank : 0;
  if (s.compacts && (first == 0 || s.rank() > first + 1 || s.compact_stride != strides[first - 1]))
    return false;
  for (int axis = first; axis < s.rank(); ++axis) {
    if (form.coefficient(axis) != strides[axis]) return false;
  }
  return !reads_destination(s);
}

/// Such a kernel streams its rows itself.
bool copies_long_rows(const Statement& s, const Specialisation& plan) {
  const Node& value = s.nodes[s.value];
  return plan.has_row && !s.compacts && value.op == Op::Load &&
         value.form.coefficient(s.rank() - 1).is(value.dtype.size) &&
         (s.extents.back() * value.dtype.size).value_or(kLongCopy) >= kLongCopy;
}

/// The size of the destination, if narrow rows are scattered to it.
std::int64_t narrow_rows_reached(const Statement& s, const Specialisation& plan) {
  if (!s.writes() || !plan.has_row || plan.fetches.back().type != Fetch::Type::Rows) return 0;
  const std::int64_t row = (s.extents.back() * s.destination.dtype.size).value_or(kAny);
  return row <= kMostFarScatteredBytes ? reach(s.destination.form, s) : 0;
}

}  // namespace

void describe_traffic(const Statement& s, const Preferences& preferences, Specialisation& plan) {
  std::int64_t bytes = 0;
  std::int64_t tables = 0;
  Int arrays = s.writes() ? s.destination.operand + 1 : 0;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const Node& node = s.nodes[id];
    if (node.op != Op::Load) continue;
    const Fetch::Type fetch = plan.fetches[id].type;
    bytes += std::min(touched_bytes(node, s, fetch, plan.facts.positions), kAny - bytes);
    if (fetch == Fetch::Type::Rows) tables += std::min(reach(node.form, s), kAny - tables);
    arrays = max(arrays, node.operand + 1);
  }
  auto& facts = plan.facts;
  facts.read_bytes = bytes;
  facts.arrays = arrays;
  // A kernel that walks segments starts with a search, which a short block doesn't repay.
  facts.fills_in_order = !preferences.aliased && facts.strided.is(0) && plan.walked < 0 &&
                                 plan.numbered < 0 && fills_in_order(s) &&
                                 !copies_long_rows(s, plan)
                             ? 1
                             : 0;
  // A gather waits for its stores too, and has no use for more rows under way.
  const std::int64_t far_bytes = std::max(s.reduces() ? tables : 0, narrow_rows_reached(s, plan));
  facts.fetch_depth = far_bytes > preferences.tuning.shared_cache / 2 ? cpu::kFarDepth : 1;
}

}  // namespace indexjit
