#include "compiler/passes/tiles.h"

#include <algorithm>
#include <cstdlib>

#include "compiler/ir/numbers.h"
#include "compiler/passes/simplify.h"
#include "templates/cpu/schedule.h"

namespace indexjit {
namespace {

using cpu::kCacheLine;

/// Lines that stay in a core's first and second cache beside everything else.
constexpr std::int64_t kFirstLevelLines = 256;
constexpr std::int64_t kSecondLevelLines = 16384;
/// A shorter row spends more on its loop than an innermost index does on its checks.
constexpr std::int64_t kLongRow = 32;
/// Strided rows that reach no further stay in a core's cache, unless they share few of its sets.
constexpr std::int64_t kUntiledBytes = 128 << 10;
constexpr std::int64_t kConflictingStride = 1024;
/// Addresses this far apart fall into the same set of the first cache.
constexpr std::int64_t kWayBytes = 4096;
/// With more rows in one of its sets, most loads miss it; and soon the second cache too.
constexpr std::int64_t kRowsInFirstLevel = 20, kRowsInSecondLevel = 32;
/// A table of this size stays in the second cache or near it, however its rows lie.
constexpr std::int64_t kNearTableBytes = 1 << 20;
/// With fewer positions, long blocks lose more by leaving L1 than their columns gain.
constexpr std::int64_t kManyPositions = 768;
/// A larger copy waits for memory, and loses more by the shorter reads of long blocks.
constexpr std::int64_t kMostCachedPoints = 1 << 22;
/// A tile costs a kernel call, so it should have about this many points.
constexpr std::int64_t kTilePoints = 256;
/// With fewer indices, a loop over them spends most of its time on starting.
constexpr std::int64_t kFewIndices = 8;
/// So many positions are worth a kernel for one more count of columns.
constexpr std::int64_t kMinPositionsForColumns = 512;
/// A tile of a row whose elements share cache lines stays in L1 for the next position.
constexpr std::int64_t kDenseTileBytes = 8192;
/// A transposition works on squares of this many bytes each way, and on a few positions or more.
constexpr std::int64_t kSquareBytes = 16;
constexpr std::int64_t kMinTransposedPositions = 4;
/// Shorter axes don't repay being moved inwards for that, but for the positions of a read.
constexpr std::int64_t kMinBlockSide = 8;
/// Each has a block on the stack.
constexpr int kMaxCrosswise = 3;
/// A read of more columns than this is faster in blocks.
constexpr std::int64_t kMostReadApart = 4;
/// Each pass that runs abreast keeps an address in a register for each array. A long statement
/// gains too little from that, and a small job doesn't repay compiling the further loop.
constexpr std::int64_t kMostAbreast = 4;
constexpr std::size_t kMostNodesAbreast = 10;
constexpr std::int64_t kMinPointsAbreast = 8192;

/// Whether `test(form, dtype)` holds for the destination or for any load.
bool any_access(const Statement& s, auto test) {
  return test(s.destination.form, s.destination.dtype) ||
         std::ranges::any_of(s.nodes, [&](const Node& node) {
           return node.op == Op::Load && test(node.form, node.dtype);
         });
}

/// The cache lines that an access touches along an axis; 0 if that is not known.
std::int64_t lines_touched(const Statement& s, int along, const Form& form) {
  const std::int64_t length = s.extents[along].value_or(0);
  const std::int64_t stride = std::abs(form.coefficient(along).value_or(0));
  const Range picked = range_of({.lookups = form.lookups}, s);
  return std::min(length, (length * stride + (picked.high - picked.low).value_or(0)) / kCacheLine);
}

/// The room that each of the lines along an axis takes in the first cache, counted in lines. Those
/// that lie a high power of two apart share a few of its sets.
std::int64_t crowding(int along, const Form& form) {
  const std::int64_t stride = std::abs(form.coefficient(along).value_or(0));
  if (stride == 0 || stride % kConflictingStride != 0) return 1;
  return std::min(stride & -stride, kWayBytes) / kCacheLine / 2;
}

/// How many of the rows that a block reads may fall into one set of the first cache.
std::int64_t rows_in_one_set(const Statement& s, const Form& form) {
  const int axis = s.rank() - 2;
  Form across{.lookups = form.lookups};
  add_term(across.axes, axis, form.coefficient(axis));
  std::int64_t strides = form.coefficient(axis).value_or(1);
  for (const Term& term : form.lookups) strides |= term.coefficient.value_or(1);
  if (strides == 0) return 1;
  const std::int64_t apart = strides & -strides;
  const Range range = range_of(across, s);
  const std::int64_t rows = std::min({(range.high - range.low).value_or(0) / apart + 1,
                                      s.extents[axis].value_or(0), std::int64_t{kBlockPositions}});
  return rows * std::min(apart, kWayBytes) / kWayBytes;
}

/// Whether a table would miss the cache at each step along `axis`, however short that loop.
bool crowds_table(const Statement& s, int axis) {
  return any_access(s, [&](const Form& form, DType /*dtype*/) {
    return !form.lookups.empty() && crowding(axis, form) > 1;
  });
}

/// Whether the access is contiguous along `axis`, and loses much by returning to each cache line
/// once for each of its items.
bool wants_row(const Statement& s, int axis, const Form& form, DType dtype) {
  const Int stride = form.coefficient(s.rank() - 1);
  if (!form.coefficient(axis).is(dtype.size) || (stride.is(0) && form.lookups.empty()))
    return false;
  const std::int64_t lines = lines_touched(s, s.rank() - 1, form);
  if (s.extents[axis].value_or(0) >= kLongRow) {
    if (lines > kFirstLevelLines) return true;
    return !crowds_table(s, axis) && (lines * crowding(s.rank() - 1, form) > kFirstLevelLines ||
                                      s.extents.back().value_or(kLongRow) < kLongRow / 2);
  }
  return lines > kSecondLevelLines &&
         (!form.lookups.empty() || std::abs(stride.value_or(0)) >= kCacheLine);
}

/// A sparse sum of halves sorts its positions, so it should have as few as it can.
bool sorts(const Statement& s) {
  const DType dtype = s.destination.dtype;
  if (!rounds_once(s.combine, dtype)) return false;
  const Range reached = range_of(s.destination.form, s);
  const std::int64_t elements = (reached.high - reached.low).value_or(INT64_MAX) / dtype.size;
  return s.repeats(s.rank() - 1) &&
         elements / cpu::kElementsPerSortedUpdate > product(s.extents).value_or(0);
}

}  // namespace

bool reads_few_columns(const Statement& s, const std::vector<AxisSet>& axes) {
  const int row = s.rank() - 1;
  for (int axis = 0; axis <= row; ++axis) {
    if (s.repeats(axis)) return false;
  }
  return s.writes() && !s.compacts && has_fixed_columns(s, axes) &&
         s.extents[row].value_or(INT64_MAX) <= kMostFixedColumns &&
         product(std::span(s.extents).first(row)).value_or(INT64_MAX) >= kMinPositionsForColumns;
}

int better_row(const Statement& s) {
  if (!s.writes() || s.compacts || s.rank() == 1) return -1;
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  if (!looks_up_along(s.nodes, axes, s.rank() - 1)) return -1;
  for (int axis = s.rank() - 2; axis >= 0; --axis) {
    if (s.repeats(axis) || looks_up_along(s.nodes, axes, axis)) continue;
    const auto wants = [&](const Form& form, DType dtype) {
      return wants_row(s, axis, form, dtype);
    };
    const bool few_indices = axis == s.rank() - 2 &&
                             s.extents.back().value_or(kFewIndices) < kFewIndices &&
                             s.extents[axis].value_or(0) >= kTilePoints && !crowds_table(s, axis) &&
                             !reads_few_columns(s, axes);
    if (few_indices || sorts(s) || any_access(s, wants)) return axis;
    const auto is_table = [&](const Form& form, DType dtype) {
      return !form.lookups.empty() && form.coefficient(axis).is(dtype.size);
    };
    if (!any_access(s, is_table)) continue;
    const Statement turned = with_last_axis(s, axis);
    if (transposes(turned, dependencies(turned.nodes))) return axis;
  }
  return -1;
}

std::vector<int> order_for_short_row(const Statement& s) {
  const int row = s.rank() - 1;
  const int indexed = row - 1;
  const std::int64_t width = s.extents[row].value_or(kLongRow);
  if (!s.writes() || s.compacts || s.twins || indexed < 1 || width >= kLongRow / 2) return {};
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  const auto is_plain = [&](int axis) {
    return !s.repeats(axis) && !looks_up_along(s.nodes, axes, axis);
  };
  // The table's rows become strided in turn, which is cheap only while they stay in the cache.
  const auto is_far = [&](const Form& form, DType /*dtype*/) {
    const Range picked = range_of({.lookups = form.lookups}, s);
    return (picked.high - picked.low).value_or(INT64_MAX) > 2 * kUntiledBytes;
  };
  if (!is_plain(row) || is_plain(indexed) || any_access(s, is_far)) return {};
  for (int axis = indexed - 1; axis >= 0; --axis) {
    const auto wants = [&](const Form& form, DType dtype) {
      return form.lookups.empty() && form.coefficient(axis).is(dtype.size) &&
             lines_touched(s, indexed, form) * crowding(indexed, form) >
                 kFirstLevelLines / std::max<std::int64_t>(width, 1);
    };
    if (s.extents[axis].value_or(0) < kTilePoints || !is_plain(axis) || !any_access(s, wants))
      continue;
    std::vector<int> order{row};
    for (int other = 0; other < row; ++other) {
      if (other != axis) order.push_back(other);
    }
    order.push_back(axis);
    return order;
  }
  return {};
}

std::vector<int> order_for_blocks(const Statement& s) {
  if (!s.writes() || s.compacts || s.twins || s.rank() < 3 || sorts(s)) return {};
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  const auto contiguous_axis = [&](bool looked_up, std::int64_t shortest) {
    for (int axis = 0; axis < s.rank(); ++axis) {
      const auto runs_along = [&](const Form& form, DType dtype) {
        return form.lookups.empty() != looked_up && form.coefficient(axis).is(dtype.size);
      };
      if (!s.repeats(axis) && s.extents[axis].value_or(0) >= shortest &&
          !looks_up_along(s.nodes, axes, axis) && any_access(s, runs_along))
        return axis;
    }
    return -1;
  };
  const int row = contiguous_axis(true, kMinBlockSide);
  const int position = contiguous_axis(
      false, s.destination.form.lookups.empty() ? kMinTransposedPositions : kMinBlockSide);
  if (row < 0 || position < 0 || row == position) return {};
  std::vector<int> order;
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (axis != row && axis != position) order.push_back(axis);
  }
  order.insert(order.end(), {position, row});
  const Statement turned = with_axes(s, order);
  return transposes(turned, dependencies(turned.nodes)) ? order : std::vector<int>{};
}

std::int64_t tile_width(const Statement& s, const std::vector<AxisSet>& axes) {
  const int row = s.rank() - 1;
  if (s.compacts || looks_up_along(s.nodes, axes, row)) return 0;
  const std::int64_t width = s.extents[row].value_or(INT64_MAX);
  const std::int64_t positions =
      std::max<std::int64_t>(product(std::span(s.extents).first(row)).value_or(kTilePoints), 1);
  bool strided = false;
  bool conflicts = false;
  std::int64_t widest = 1;
  any_access(s, [&](const Form& form, DType dtype) {
    const std::int64_t stride = std::abs(form.coefficient(row).value_or(kConflictingStride));
    // Vectors can follow a short step, but not if the other positions lie in its gaps.
    const Range picked = range_of({.lookups = form.lookups}, s);
    const std::int64_t reach = (picked.high - picked.low).value_or(0);
    const bool interleaved = reach > 0 && reach < stride && positions > 1 &&
                             !rounds_once(s.combine, s.destination.dtype);
    if (stride <= kMaxVectorStep * dtype.size && stride < kCacheLine && !interleaved) return false;
    conflicts = conflicts || stride % kConflictingStride == 0;
    strided = strided || conflicts ||
              (width > kUntiledBytes / stride && (stride >= kCacheLine || positions < kFewIndices));
    widest = std::max(widest, stride);
    return false;
  });
  // The arrays that are contiguous along the row should get whole cache lines.
  const std::int64_t line = kCacheLine / std::max<std::int64_t>(s.destination.dtype.size, 4);
  const std::int64_t tile = widest < kCacheLine
                                ? kDenseTileBytes / widest
                                : std::max({kTile, conflicts ? 0 : line, kTilePoints / positions});
  // Cutting a row of two lines would only pass over the positions twice.
  return strided && width > tile && (conflicts || width > 2 * line) ? tile / kTile * kTile : 0;
}

int passes_abreast(const Statement& s, const std::vector<AxisSet>& axes) {
  // Anything else is bound by its stores, or by conversions, and gains nothing.
  if (!s.reduces() || !is_real(s.destination.dtype) || is_half(s.destination.dtype)) return 1;
  if (s.rank() != 2 || s.repeats(0) || !s.repeats(1) || s.twins || s.condition >= 0 ||
      s.listing != Listing::None || s.nodes.size() > kMostNodesAbreast ||
      looks_up_along(s.nodes, axes, 0) || !looks_up_along(s.nodes, axes, 1) ||
      s.extents[1].value_or(0) < kFewIndices || product(s.extents).value_or(0) < kMinPointsAbreast)
    return 1;
  if (std::ranges::count(s.nodes, Op::Segment, &Node::op) > 0) return 1;
  return static_cast<int>(std::min(s.extents[0].value(), kMostAbreast));
}

bool is_crosswise(const Statement& s, const Form& form, DType dtype) {
  const Int stride = form.coefficient(s.rank() - 1);
  return form.lookups.empty() && form.coefficient(s.rank() - 2).is(dtype.size) && !stride.is(0) &&
         !stride.is(dtype.size);
}

bool weaves(const Statement& s) {
  const auto& to = s.destination;
  const std::int64_t count = s.extents[s.rank() - 2].value_or(kSquareBytes);
  return is_woven(count, to.dtype.size) && is_crosswise(s, to.form, to.dtype) &&
         to.form.coefficient(s.rank() - 1).is(count * to.dtype.size);
}

bool transposes(const Statement& s, const std::vector<AxisSet>& axes) {
  const int row = s.rank() - 1;
  if (row < 1 || s.compacts || looks_up_along(s.nodes, axes, row)) return false;
  if (s.extents[row - 1].value_or(INT64_MAX) < kMinTransposedPositions && !weaves(s)) return false;
  // A block of the destination is written whole, and never read.
  if ((s.reduces() || s.condition >= 0) && is_crosswise(s, s.destination.form, s.destination.dtype))
    return false;
  int crosswise = 0;
  const bool hindered = any_access(s, [&](const Form& form, DType dtype) {
    const Int stride = form.coefficient(row);
    if (!is_crosswise(s, form, dtype)) return !stride.is(0) && !stride.is(dtype.size);
    return ++crosswise > kMaxCrosswise || dtype.size > 8 ||
           s.extents[row].value_or(kSquareBytes) < kSquareBytes / dtype.size;
  });
  return !hindered && crosswise > 0;
}

CopyRoute copy_route(const Statement& s) {
  const Node& value = s.nodes[s.value];
  if (value.op != Op::Load) return {};
  const std::int64_t rows = rows_in_one_set(s, value.form);
  const Int pitch = s.destination.form.coefficient(s.rank() - 1);
  const bool crowded = pitch.value_or(1) % (kWayBytes / 2) == 0;
  // A tile reads half a line of each row at once, where a square of narrower items reads a quarter.
  if (crowded && value.dtype.size < 4)
    return {.is_long = true, .by_stack = rows > kRowsInFirstLevel};
  const Range table = range_of(value.form, s);
  if (crowded && value.dtype.size == 4 &&
      (rows <= kRowsInSecondLevel ||
       (table.high - table.low).value_or(INT64_MAX) <= kNearTableBytes))
    return {.is_long = true};
  if (rows <= kRowsInFirstLevel) return {};
  // A usual block of bytes gives each column only one line.
  if (value.dtype.size == 1)
    return {.is_long = s.extents[s.rank() - 2].value_or(0) >= kManyPositions, .by_stack = true};
  const bool in_one_set = value.dtype.size == 4 && pitch.value_or(1) % kWayBytes == 0;
  return {.is_long = in_one_set && product(s.extents).value_or(INT64_MAX) <= kMostCachedPoints,
          .by_stack = true};
}

bool takes_columns_apart(const Statement& s, const std::vector<AxisSet>& axes) {
  const std::int64_t width = s.extents.back().value_or(INT64_MAX);
  const std::int64_t size = s.destination.dtype.size;
  if (size < 4 || !looks_up_along(s.nodes, axes, s.rank() - 2) || tile_width(s, axes) != 0)
    return false;
  // A scatter gains most: its threads can then share it out by keys, which blocks rule out.
  return s.repeats(s.rank() - 2) ? width <= kMostColumnsApart
                                 : size == 8 && width <= kMostReadApart;
}

}  // namespace indexjit
