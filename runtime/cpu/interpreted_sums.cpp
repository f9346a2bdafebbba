// The interpreter's parts that sum in scratch memory. Each adds in the very order of its compiled
// twin in compiler/llvm/, since that order decides how a sum rounds.
#include <optional>
#include <utility>

#include "compiler/passes/runs.h"
#include "runtime/cpu/evaluator.h"
#include "runtime/cpu/interpreter.h"

namespace indexjit {
namespace {

using cpu::kFailed;
using cpu::kOverflow;
using cpu::Piece;
using cpu::SumPiece;

DType wide_type(const Evaluator& point) { return accumulator(point.statement.destination.dtype); }

Element widened_value(const Evaluator& point) {
  const auto& s = point.statement;
  return cast(point.element(s.value), s.destination.dtype, wide_type(point));
}

void accumulate(const Evaluator& point, char* total) {
  if (!point.enabled()) return;
  const DType wide = wide_type(point);
  store_element(
      total, wide,
      combine(point.statement.combine, wide, load_element(total, wide), widened_value(point)));
}

Element start_of(const Evaluator& point, const char* total) {
  const auto& s = point.statement;
  if (s.start == Start::Given) return load_element(total, wide_type(point));
  return s.start == Start::Zero ? Element{} : identity(s.combine, wide_type(point));
}

/// Combines the point's term into a total.
Element with_term(const Evaluator& point, Element total) {
  const Combine how = point.statement.combine;
  const DType dtype = wide_type(point);
  return combine(how, dtype, total, point.enabled() ? widened_value(point) : identity(how, dtype));
}

/// The total of `count` terms, as `cpu::Totals` finds it. `evaluate(n)` moves to one of them. None
/// if one fails.
std::optional<Element> reduce_in_lanes(Evaluator& point, std::int64_t count, auto evaluate) {
  const Combine how = point.statement.combine;
  const DType dtype = wide_type(point);
  std::array<Element, cpu::kRunLanes> lanes;
  lanes.fill(identity(how, dtype));
  for (std::int64_t n = 0; n < count; ++n) {
    if (!evaluate(n)) return {};
    lanes[n % cpu::kRunLanes] = with_term(point, lanes[n % cpu::kRunLanes]);
  }
  for (int half = cpu::kRunLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane)
      lanes[lane] = combine(how, dtype, lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

/// Combines such terms into `total`, in the way that the program sums. False if one fails.
bool reduce_terms(Evaluator& point, std::int64_t count, Element& total, auto evaluate) {
  if (point.program.summing != Summing::InOrder) {
    const std::optional<Element> more = reduce_in_lanes(point, count, evaluate);
    if (more) total = combine(point.statement.combine, wide_type(point), total, *more);
    return more.has_value();
  }
  for (std::int64_t n = 0; n < count; ++n) {
    if (!evaluate(n)) return false;
    total = with_term(point, total);
  }
  return true;
}

Element finished(const Evaluator& point, Element total, std::int64_t length) {
  const auto& s = point.statement;
  const DType dtype = wide_type(point);
  if (s.finish != Finish::None && length == 0)
    return from_bits(point.number(s.empty_bits), 0, dtype);
  if (s.finish != Finish::Average) return total;
  return compute(Op::Divide, dtype, total, cast({static_cast<std::uint64_t>(length)}, i64, dtype));
}

/// Reduces the positions [first, last), which are in the pass along their axis from `origin` on.
/// The segment `goes_on` if a later piece has more of it.
bool reduce_segment(Evaluator& point, const Piece& piece, std::int64_t origin, std::int64_t segment,
                    std::int64_t first, std::int64_t last, bool goes_on) {
  const auto& own = reinterpret_cast<const cpu::SegmentPiece&>(piece);
  const DType dtype = wide_type(point);
  point.move_to(origin);
  const bool shared = first < own.shared_end;
  if (shared) *piece.keys = point.key_of(segment);
  const auto& s = point.statement;
  const std::int64_t key = point.key_of(segment);
  char* row = shared              ? own.totals
              : s.rounds_totals() ? own.unfinished
                                  : point.destination_array() + key;
  for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
    char* address = row + column * dtype.size;
    Element total = shared ? load_element(address, dtype) : start_of(point, address);
    const auto evaluate = [&](std::int64_t n) {
      point.move_to(first + n);
      return point.evaluate(column);
    };
    if (!reduce_terms(point, last - first, total, evaluate)) return false;
    if (shared || goes_on) {
      store_element(address, dtype, total);
    } else if (s.rounds_totals()) {
      store_element(point.destination_array() + key / 2 + column * s.rounded.size, s.rounded,
                    cast(finished(point, total, last - first), dtype, s.rounded));
    } else {
      store_element(address, dtype, finished(point, total, last - first));
    }
  }
  return true;
}

/// Adds the positions [first, last), which all have this key, to the log. They join its last entry
/// if that has the key too. Returns how many entries there are then, or why not.
std::int64_t log_run(Evaluator& point, SumPiece& log, std::int64_t logged, std::int64_t key,
                     std::int64_t first, std::int64_t last) {
  const Combine how = point.statement.combine;
  const DType dtype = wide_type(point);
  const bool is_new = logged == 0 || log.piece.keys[logged - 1] != key;
  if (is_new && logged == log.capacity) return kOverflow;
  if (is_new) log.piece.keys[logged++] = key;
  for (std::int64_t column = 0; column < log.width; ++column) {
    const std::optional<Element> total = reduce_in_lanes(point, last - first, [&](std::int64_t n) {
      point.move_to(first + n);
      return point.evaluate(column);
    });
    if (!total) return kFailed;
    char* address = log.totals + ((logged - 1) * log.width + column) * dtype.size;
    store_element(address, dtype,
                  is_new ? *total : combine(how, dtype, load_element(address, dtype), *total));
  }
  return logged;
}

}  // namespace

std::int64_t interpret_private(Evaluator& point, Piece& piece) {
  const auto& sum = reinterpret_cast<const SumPiece&>(piece);
  const std::int64_t scale = wide_type(point).size / point.statement.destination.dtype.size;
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
      if (!point.evaluate(column)) return kFailed;
      accumulate(point, sum.totals + (point.destination_offset() - sum.first_offset) * scale);
    }
  }
  return 0;
}

std::int64_t interpret_dominant(Evaluator& point, Piece& piece) {
  const auto& sum = reinterpret_cast<const SumPiece&>(piece);
  const Combine how = point.statement.combine;
  const DType wide = wide_type(point);
  const std::int64_t scale = wide.size / point.statement.destination.dtype.size;
  const auto in_copy = [&](std::int64_t key, std::int64_t column) {
    return sum.totals + (key - sum.first_offset) * scale + column * wide.size;
  };
  std::array<std::array<Element, cpu::kMaxRunWidth>, cpu::kDominantCopies> spares;
  for (auto& row : spares) row.fill(identity(how, wide));
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    for (std::int64_t column = 0; column < point.end_of_row(piece); ++column) {
      if (!point.evaluate(column)) return kFailed;
      if (!point.enabled()) continue;
      const std::int64_t key = point.destination_offset() - column * wide.size / scale;
      Element& spare = spares[point.coordinate() % cpu::kDominantCopies][column];
      if (key == sum.dominant) {
        spare = with_term(point, spare);
      } else {
        accumulate(point, in_copy(key, column));
      }
    }
  }
  for (const auto& row : spares) {
    for (std::int64_t column = 0; column < point.end_of_row(piece); ++column) {
      char* total = in_copy(sum.dominant, column);
      store_element(total, wide, combine(how, wide, load_element(total, wide), row[column]));
    }
  }
  return 0;
}

std::int64_t interpret_hot(Evaluator& point, Piece& piece) {
  auto& hot = reinterpret_cast<cpu::HotPiece&>(piece);
  const std::int64_t size = wide_type(point).size;
  const std::int64_t copies = point.program.has_row ? hot.sum.copies : cpu::kHotCopies;
  const std::int64_t scale = cpu::hot_copies(size) * size / point.statement.destination.dtype.size;
  const bool skips = point.skips_whole_rows();
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    if (!point.evaluate(0)) return kFailed;
    if (skips && !point.enabled()) continue;
    const std::int64_t key = point.destination_offset();
    const std::int64_t distance = key - hot.window_low;
    char* row = distance >= 0 && distance < hot.window_bytes ? hot.sum.totals + distance * scale
                                                             : hot.miss(&hot, key);
    if (row == nullptr) return kOverflow;
    row += (point.coordinate() & (cpu::kHotCopies - 1) & (copies - 1)) * hot.sum.width * size;
    for (std::int64_t column = 0; column < point.end_of_row(piece); ++column) {
      if (column > 0 && !point.evaluate(column)) return kFailed;
      accumulate(point, row + column * size);
    }
  }
  return 0;
}

std::int64_t interpret_runs(Evaluator& point, Piece& piece) {
  const std::int64_t extent = point.number(point.statement.extents[point.program.position_axis()]);
  const std::vector<int> indices = plain_indices(point.program).value_or(std::vector<int>{});
  std::array<std::int64_t, cpu::kRunBlock> keys{};
  std::array<bool, cpu::kRunBlock> continues{};  // The run of the position before.
  std::vector<Element> before(indices.size());
  std::int64_t logged = 0;
  for (std::int64_t begin = piece.begin, count = 0; begin < piece.end; begin += count) {
    // A block never crosses the end of the position axis.
    count = std::min<std::int64_t>({piece.end - begin, extent - begin % extent, cpu::kRunBlock});
    for (std::int64_t at = 0; at < count; ++at) {
      point.move_to(begin + at);
      if (!point.evaluate(0)) return kFailed;
      keys[at] = point.destination_offset();
      continues[at] = at > 0 && keys[at] == keys[at - 1];
      for (std::size_t each = 0; each < indices.size(); ++each) {
        const Element index = point.element(indices[each]);
        continues[at] &= std::exchange(before[each], index).low == index.low;
      }
    }
    for (std::int64_t first = 0, last = 0; first < count; first = last) {
      for (++last; last < count && continues[last];) ++last;
      logged = log_run(point, reinterpret_cast<SumPiece&>(piece), logged, keys[first],
                       begin + first, begin + last);
      if (logged < 0) return logged;
    }
  }
  return logged;
}

std::int64_t interpret_segments(Evaluator& point, Piece& piece) {
  const Program& program = point.program;
  const std::int64_t extent = point.number(point.statement.extents[program.position_axis()]);
  for (std::int64_t begin = piece.begin, end = 0; begin < piece.end; begin = end) {
    const std::int64_t origin = begin - begin % extent;
    end = std::min(piece.end, origin + extent);
    if (program.walked < 0) {
      if (!reduce_segment(point, piece, origin, 0, begin, end, end < origin + extent))
        return kFailed;
      continue;
    }
    // As `Offsets::for_each_segment`.
    const Instruction& node = point.statement.nodes[program.walked];
    const auto offset = [&](std::int64_t k) { return point.segment_start(node, k); };
    const std::int64_t size = point.number(node.bound);
    const std::int64_t first = begin - origin;
    const std::int64_t last = end - origin;
    std::int64_t k = point.last_begun(node, first - 1);
    if (k < 0 || (k < size && offset(k + 1) <= first)) ++k;
    for (; k < size && (offset(k) < last || last == extent); ++k) {
      const std::int64_t from = std::clamp(offset(k), first, last);
      const std::int64_t to = std::clamp(offset(k + 1), from, last);
      if (from == to && point.statement.start == Start::Given) continue;
      if (!reduce_segment(point, piece, origin, k, origin + from, origin + to,
                          offset(k + 1) > last))
        return kFailed;
    }
  }
  return 0;
}

std::int64_t interpret_row_totals(Evaluator& point, Piece& piece) {
  const DType dtype = wide_type(point);
  const auto evaluate = [&](std::int64_t column) { return point.evaluate(column); };
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    char* address = point.destination();
    Element total = start_of(point, address);
    if (!reduce_terms(point, point.end_of_row(piece), total, evaluate)) return kFailed;
    store_element(address, dtype, total);
  }
  return 0;
}

std::int64_t interpret_merge(Evaluator& point, Piece& piece) {
  const auto& log = reinterpret_cast<const SumPiece&>(piece);
  const Combine how = point.statement.combine;
  const DType dtype = point.statement.destination.dtype;
  const DType wide = wide_type(point);
  const Element nothing = identity(how, wide);
  for (std::int64_t entry = piece.begin; entry < piece.end; ++entry) {
    for (std::int64_t column = piece.first_column; column < piece.last_column; ++column) {
      const auto partial = [&](std::int64_t copy) {
        return load_element(
            log.totals + ((entry * log.copies + copy) * log.width + column) * wide.size, wide);
      };
      Element total = partial(0);
      for (std::int64_t copy = 1; copy < log.copies; ++copy)
        total = combine(how, wide, total, partial(copy));
      if (total.low == nothing.low && total.high == nothing.high) continue;
      char* address = log.destination + piece.keys[entry] + column * dtype.size;
      const Element current = cast(load_element(address, dtype), dtype, wide);
      store_element(address, dtype, cast(combine(how, wide, current, total), wide, dtype));
    }
  }
  return 0;
}

std::int64_t interpret_round(Evaluator& point, Piece& piece) {
  const auto& row = reinterpret_cast<const SumPiece&>(piece);
  const DType half = point.statement.rounded;
  for (std::int64_t at = piece.begin; at < piece.end; ++at) {
    store_element(row.destination + at * half.size, half,
                  cast(load_element(row.totals + at * f32.size, f32), f32, half));
  }
  return 0;
}

}  // namespace indexjit
