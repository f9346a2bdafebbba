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

using Lanes = std::array<Element, cpu::kRunLanes>;

Element reduce_lanes(Combine how, DType dtype, Lanes lanes) {
  for (int half = cpu::kRunLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane)
      lanes[lane] = combine(how, dtype, lanes[lane], lanes[lane + half]);
  }
  return lanes[0];
}

/// Combines one column of the positions [first, last) into `total`. False if one fails.
bool reduce_segment(Evaluator& point, std::int64_t first, std::int64_t last, std::int64_t column,
                    Element& total) {
  const Combine how = point.statement.combine;
  const DType dtype = wide_type(point);
  const auto add = [&](Element& to) {
    point.move_to(first++);
    if (!point.evaluate(column)) return false;
    to = combine(how, dtype, to, point.enabled() ? widened_value(point) : identity(how, dtype));
    return true;
  };
  if (point.program.in_lanes && last - first >= cpu::kRunLanes) {
    Lanes lanes;
    lanes.fill(identity(how, dtype));
    while (last - first >= cpu::kRunLanes) {
      if (!std::ranges::all_of(lanes, add)) return false;
    }
    total = combine(how, dtype, total, reduce_lanes(how, dtype, lanes));
  }
  while (first < last) {
    if (!add(total)) return false;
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
  const auto& own = reinterpret_cast<const cpu::SegmentPiece&>(piece);
  const Program& program = point.program;
  const DType dtype = wide_type(point);
  const std::int64_t extent = point.number(point.statement.extents[program.position_axis()]);
  for (std::int64_t first = piece.begin, last = 0; first < piece.end; first = last) {
    const std::int64_t origin = first - first % extent;
    last = std::min(piece.end, origin + extent);
    if (program.walked >= 0) {
      const auto [segment, end] =
          point.find_segment(point.statement.nodes[program.walked], first - origin);
      last = origin + std::clamp(end, first - origin + 1, last - origin);
      if (segment < 0) continue;
    }
    point.move_to(first);
    if (!point.evaluate(0)) return kFailed;
    if (first < own.shared_end) *piece.keys = point.destination_offset();
    char* row = first < own.shared_end ? own.totals : point.destination();
    for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
      Element total = load_element(row + column * dtype.size, dtype);
      if (!reduce_segment(point, first, last, column, total)) return kFailed;
      store_element(row + column * dtype.size, dtype, total);
    }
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
