#include "compiler/llvm/joined_rows.h"

#include <llvm/Analysis/VectorUtils.h>

#include <bit>

namespace indexjit::cpu {
namespace {

/// A wider row fills vectors by itself.
constexpr int kMaxWidth = 8;
/// Also where that takes several registers, since the positions' own scalars then share theirs.
constexpr int kLanes = 16;

}  // namespace

bool JoinedRows::suits(const Nest& nest, const std::vector<bool>& values) {
  const auto& s = nest.statement;
  const Argument& width = s.extents.back();
  const int row = nest.program.row_axis();
  const auto& to = s.destination;
  if (!width.baked() || width.value > kMaxWidth || nest.program.banded || s.twins || s.head >= 0 ||
      is_complex(to.dtype) || !to.form.coefficient(row).is(to.dtype.size) ||
      !to.form.coefficient(row - 1).is(width.value * to.dtype.size))
    return false;
  for (int id = 0; id < std::ssize(values); ++id) {
    const Instruction& node = s.nodes[id];
    if (values[id] && is_complex(node.dtype)) return false;
    if ((nest.frame.axes[id] & axis_bit(row)) == 0) continue;
    if (node.op == Op::Lookup || node.op == Op::Coordinate || node.op == Op::Segment) return false;
    if (node.op == Op::Load && !node.form.coefficient(row).is(node.dtype.size)) return false;
  }
  return true;
}

JoinedRows::JoinedRows(Nest& nest, const std::vector<bool>& values)
    : nest_(nest),
      b_(nest.b),
      values_(values),
      width_(static_cast<int>(nest.statement.extents.back().value)),
      padded_(static_cast<int>(std::bit_ceil<unsigned>(width_))),
      positions_(kLanes / padded_) {}

bool JoinedRows::is_along_row(int id) const {
  return (nest_.frame.axes[id] & axis_bit(nest_.program.row_axis())) != 0;
}

Value* JoinedRows::picked(Value* vector, int columns, llvm::function_ref<int(int, int)> pick) {
  llvm::SmallVector<int, 16> picks;
  for (int position = 0; position < positions_; ++position) {
    for (int column = 0; column < columns; ++column) picks.push_back(pick(position, column));
  }
  return b_.CreateShuffleVector(vector, picks);
}

Value* JoinedRows::padded(Value* row) {
  llvm::SmallVector<int, kMaxWidth> picks;
  for (int column = 0; column < padded_; ++column) picks.push_back(std::min(column, width_ - 1));
  return b_.CreateShuffleVector(row, picks);
}

Value* JoinedRows::load_rows(Value* base, std::span<Value* const> offsets, DType dtype) {
  llvm::SmallVector<Value*> rows;
  for (Value* offset : offsets)
    rows.push_back(padded(load(b_, {b_.at(base, offset), width_, dtype}).real));
  return llvm::concatenateVectors(b_, rows);
}

std::pair<Value*, Value*> JoinedRows::load_pairs(Value* base, std::span<Value* const> offsets,
                                                 DType dtype) {
  const auto from = [&](int item, int lanes) {
    Value* start = b_.at(base, b_.word(std::int64_t{item} * dtype.size));
    llvm::SmallVector<Value*> rows;
    for (Value* offset : offsets)
      rows.push_back(load(b_, {b_.at(start, offset), lanes, dtype}).real);
    return llvm::concatenateVectors(b_, rows);
  };
  if (padded_ == width_ && 2 * width_ * dtype.size <= 16) {
    Value* both = from(0, 2 * width_);
    const auto half = [&](int first) {
      return picked(both, width_, [&](int position, int column) {
        return 2 * width_ * position + first + column;
      });
    };
    return {half(0), half(width_)};
  }
  const int spare = padded_ - width_;
  return {from(0, padded_),
          picked(from(width_ - spare, padded_), padded_, [&](int position, int column) {
            return position * padded_ + std::min(spare + column, padded_ - 1);
          })};
}

void JoinedRows::write(const Scope& outer, Value* first) {
  const auto& s = nest_.statement;
  const int axis = nest_.program.position_axis();
  const std::vector<bool> no_nodes(s.nodes.size());
  const auto position = [&](int later) {
    return outer.only(no_nodes).bind(axis, b_.CreateNSWAdd(first, b_.word(later)));
  };
  const Scope scalars = outer.only(values_).bind(axis, first, positions_);
  Scope points = scalars;
  for (int id = 0; id < std::ssize(values_); ++id) {
    const Instruction& node = s.nodes[id];
    Value* known = scalars.cell(id).number.real;
    if (!values_[id]) continue;
    if (!is_along_row(id) && Builder::lanes_of(known) > 1) {
      points = points.given(id, {{picked(known, padded_, [](int own, int) { return own; })}});
    } else if (node.op == Op::Load && known == nullptr) {
      llvm::SmallVector<Value*> rows;
      for (int later = 0; later < positions_; ++later) {
        Value* row =
            position(later).place(nest_.frame.array(node.operand), node.form, node.dtype).pointer;
        rows.push_back(padded(load(b_, {row, width_, node.dtype}).real));
      }
      points = points.given(id, {{llvm::concatenateVectors(b_, rows)}});
    }
  }
  Value* value = b_.spread(points.bind_all().value().real, positions_ * padded_);
  update(b_, s.combine,
         {position(0).destination_place().pointer, positions_ * width_, s.destination.dtype},
         {picked(value, width_, [&](int own, int column) { return own * padded_ + column; })});
}

}  // namespace indexjit::cpu
