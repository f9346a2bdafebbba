// The interpreter's parts that sum in scratch memory. Each adds in the very order of its compiled
// twin in compiler/llvm/, since that order decides how a sum rounds.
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

using Lanes = std::array<Element, cpu::kRunLanes>;

Element reduce_lanes(Combine how, DType dtype, Lanes lanes) {
  for (int half = cpu::kRunLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane)
      lanes[lane] = combine(how, dtype, lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

/// Combines `count` terms into `total`, as `cpu::Totals` does. `evaluate(n)` moves to one of them.
/// False if one fails.
bool reduce_terms(Evaluator& point, std::int64_t count, Element& total, auto evaluate) {
  const Combine how = point.statement.combine;
  const DType dtype = wide_type(point);
  const bool in_lanes = point.program.summing != Summing::InOrder;
  Lanes lanes;
  lanes.fill(identity(how, dtype));
  for (std::int64_t n = 0; n < count; ++n) {
    if (!evaluate(n)) return false;
    Element& to = in_lanes ? lanes[n % cpu::kRunLanes] : total;
    to = combine(how, dtype, to, point.enabled() ? widened_value(point) : identity(how, dtype));
  }
  if (in_lanes) total = combine(how, dtype, total, reduce_lanes(how, dtype, lanes));
  return true;
}

/// Reduces the positions [first, last), which are in the pass along their axis from `origin` on.
bool reduce_segment(Evaluator& point, const Piece& piece, std::int64_t origin, std::int64_t segment,
                    std::int64_t first, std::int64_t last) {
  const auto& own = reinterpret_cast<const cpu::SegmentPiece&>(piece);
  const DType dtype = wide_type(point);
  point.move_to(origin);
  const bool shared = first < own.shared_end;
  if (shared) *piece.keys = point.key_of(segment);
  char* row = shared ? own.totals : point.destination_array() + point.key_of(segment);
  for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
    char* address = row + column * dtype.size;
    Element total = shared ? load_element(address, dtype) : start_of(point, address);
    const auto evaluate = [&](std::int64_t n) {
      point.move_to(first + n);
      return point.evaluate(column);
    };
    if (!reduce_terms(point, last - first, total, evaluate)) return false;
    store_element(address, dtype, total);
  }
  return true;
}

/// The run that is being summed, in lanes, and the log of those before it.
class RunLog {
 public:
  RunLog(const Evaluator& point, SumPiece& log)
      : how_(point.statement.combine), dtype_(wide_type(point)), log_(log) {
    lanes_.fill(identity(how_, dtype_));
  }

  /// Takes a vector's keys in the order of their first lanes. False if the log is full.
  bool add(std::span<const std::int64_t> keys, const Element* values) {
    for (auto first = keys.begin(); first != keys.end(); ++first) {
      if (std::find(keys.begin(), first, *first) != first) continue;
      if (*first != key_ && !end_run()) return false;
      key_ = *first;
      for (std::size_t lane = 0; lane < keys.size(); ++lane) {
        if (keys[lane] == key_) lanes_[lane] = combine(how_, dtype_, lanes_[lane], values[lane]);
      }
    }
    return true;
  }

  bool end_run() {
    if (key_ == cpu::kNoKey) return true;
    if (logged == log_.capacity) return false;
    log_.piece.keys[logged] = key_;
    store_element(log_.totals + logged++ * dtype_.size, dtype_, reduce_lanes(how_, dtype_, lanes_));
    lanes_.fill(identity(how_, dtype_));
    return true;
  }

  std::int64_t logged = 0;

 private:
  Combine how_;
  DType dtype_;
  SumPiece& log_;
  std::int64_t key_ = cpu::kNoKey;
  Lanes lanes_;
};

}  // namespace

std::int64_t interpret_private(Evaluator& point, Piece& piece) {
  const auto& sum = reinterpret_cast<const SumPiece&>(piece);
  const std::int64_t scale = wide_type(point).size / point.statement.destination.dtype.size;
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    for (std::int64_t column = 0; column < point.end_of_row(piece); ++column) {
      if (!point.evaluate(column)) return kFailed;
      accumulate(point, sum.totals + (point.destination_offset() - sum.first_offset) * scale);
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
  RunLog log(point, reinterpret_cast<SumPiece&>(piece));
  const std::int64_t extent = point.number(point.statement.extents.back());
  std::array<std::int64_t, cpu::kRunLanes> keys{};
  std::array<Element, cpu::kRunLanes> values;
  for (std::int64_t position = piece.begin; position < piece.end;) {
    // A vector never crosses the end of the last axis, and what is left there goes one by one.
    const std::int64_t left = std::min(piece.end - position, extent - position % extent);
    const std::size_t lanes = left >= cpu::kRunLanes ? cpu::kRunLanes : 1;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      point.move_to(position++);
      if (!point.evaluate(0)) return kFailed;
      keys[lane] = point.destination_offset();
      values[lane] = point.enabled() ? widened_value(point)
                                     : identity(point.statement.combine, wide_type(point));
    }
    if (!log.add(std::span(keys).first(lanes), values.data())) return kOverflow;
  }
  return log.end_run() ? log.logged : kOverflow;
}

std::int64_t interpret_segments(Evaluator& point, Piece& piece) {
  const Program& program = point.program;
  const std::int64_t extent = point.number(point.statement.extents[program.position_axis()]);
  for (std::int64_t begin = piece.begin, end = 0; begin < piece.end; begin = end) {
    const std::int64_t origin = begin - begin % extent;
    end = std::min(piece.end, origin + extent);
    if (program.walked < 0) {
      if (!reduce_segment(point, piece, origin, 0, begin, end)) return kFailed;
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
      if (!reduce_segment(point, piece, origin, k, origin + from, origin + to)) return kFailed;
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

}  // namespace indexjit
