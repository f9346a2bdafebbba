// The part that sums narrow rows of halves whose equal keys follow each other. A float32 total is
// carried from each position to the next, and stored as it grows. Only the last store counts, so
// the sum is rounded once, and no branch depends on where a run ends.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// LLVM would mask a single total in an integer register, and the way there and back is slow.
constexpr int kLeastLanes = 4;

/// Some columns of the row.
struct Total {
  int first, lanes;
  llvm::AllocaInst* bits;
};

/// Starts from the row at `start`, or from the total if that row is zeros and `kept` all ones.
void add(Nest& nest, const Scope& position, const Total& total, Value* start, Value* kept) {
  Builder& b = nest.b;
  const DType dtype = nest.statement.destination.dtype;
  const int lanes = Builder::lanes_of(b.get(total.bits));
  const auto widened = [&](Number halves) { return cast(b, spread(b, halves, lanes), dtype, f32); };
  Value* column = b.word(total.first);
  const Scope point =
      nest.program.has_row ? position.bind(nest.program.row_axis(), column, total.lanes) : position;
  Value* first = widened(load(b, place_in_row(nest, start, column, total.lanes))).real;
  Value* carried = b.CreateAnd(b.get(total.bits), b.spread(kept, lanes));
  Value* before = b.CreateOr(carried, b.CreateBitCast(first, carried->getType()));
  const Number sum = combine(b, nest.statement.combine, f32,
                             {b.CreateBitCast(before, first->getType())}, widened(point.value()));
  b.set(total.bits, b.CreateBitCast(sum.real, carried->getType()));
  store(b, point.destination_place(),
        {b.some_lanes(cast(b, sum, f32, dtype).real, 0, total.lanes)});
}

}  // namespace

Value* emit_carried(Nest& nest) {
  Builder& b = nest.b;
  const int width =
      nest.program.has_row ? static_cast<int>(nest.statement.extents.back().value) : 1;
  const auto zeroed = [&](llvm::Type* type) {
    return b.variable(llvm::Constant::getNullValue(type));
  };
  std::vector<Total> totals;
  nest.in_registers(width, nest.natural_lanes(), [&](int first, int lanes) {
    totals.push_back(
        {first, lanes, zeroed(Builder::widened(b.getInt32Ty(), lanes > 1 ? lanes : kLeastLanes))});
  });
  Value* zeros = zeroed(Builder::widened(b.getInt16Ty(), width));
  llvm::AllocaInst* previous = zeroed(b.getPtrTy());

  const auto add_row = [&](const Scope& position) {
    Value* row = position.destination_place().pointer;
    Value* goes_on = b.CreateICmpEQ(row, b.get(previous));
    b.set(previous, row);
    // A run that goes on reads zeros, and so doesn't wait for the last store to its row.
    Value* start = b.unpredictable(goes_on, zeros, row);
    Value* kept = b.CreateTrunc(b.opaque(b.CreateSExt(goes_on, b.getInt64Ty())), b.getInt32Ty());
    for (const Total& total : totals) add(nest, position, total, start, kept);
  };
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    nest.for_each_position(span, true, [&](const Scope& position) {
      b.when(position.enabled(), [&] { add_row(position); });
    });
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
