// Reduces each position's row to one total, as a sum along the last axis does.
#include <llvm/Analysis/VectorUtils.h>

#include "compiler/llvm/parts.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {
namespace {

/// Each column's lookups are kept in registers.
constexpr int kMostSharedColumns = 4;

Value* initial_total(Nest& nest, Totals& totals, const Place& place) {
  return nest.statement.start == Start::Given ? load(nest.b, place).real : totals.start();
}

void reduce_row(Nest& nest, const Scope& position) {
  Builder& b = nest.b;
  Totals totals(nest);
  const int axis = nest.program.row_axis();
  const Argument& width = nest.statement.extents.back();
  const Place place = position.destination_place();
  Value* initial = initial_total(nest, totals, place);
  if (nest.program.summing == Summing::InOrder) {
    llvm::AllocaInst* total = b.variable(initial);
    nest.for_each_in_row(position, [&](const Scope& point) {
      b.set(total, totals.combined(b.get(total), totals.terms(point)));
    });
    return store(b, place, {b.get(total)});
  }
  Value* sum = nullptr;
  if (width.baked() && width.value <= kMaxUnrolledRow) {
    // A row that stays the same through a segment leaves the loop, and so must fill registers.
    Value* terms = nullptr;
    const auto lanes = static_cast<int>(width.value);
    nest.in_registers(lanes, lanes, [&](int first, int count) {
      Value* more = totals.terms(position.bind(axis, b.word(first), count));
      if (first > 0 && count == 1) more = b.CreateVectorSplat(1, more);
      terms = first == 0 ? more : llvm::concatenateVectors(b, {terms, more});
    });
    sum = totals.in_lanes(terms);
  } else {
    Value* last = nest.frame.extent(axis);
    // The lanes that the last vector leaves out wait for their line too.
    prefetch_columns(b, position, b.CreateOr(b.CreateSub(last, b.word(1)), kRunLanes - 1), 1);
    sum = totals.in_lanes(b.word(0), last, [&](Value* at) {
      prefetch_columns(b, position, at, kRunLanes);
      return totals.lanes_of_terms(position, axis, at);
    });
  }
  store(b, place, {totals.combined(initial, sum)});
}

/// Whether a short row has the same lookups at each position of a span, as the vector has that a
/// small matrix is multiplied by.
bool shares_lookups(const Nest& nest) {
  const Argument& width = nest.statement.extents.back();
  const auto looks_up = [&](int axis) {
    return looks_up_along(nest.statement.nodes, nest.frame.axes, axis);
  };
  return nest.program.summing == Summing::InOrder && width.baked() &&
         width.value <= kMostSharedColumns && !is_long(nest.statement) &&
         looks_up(nest.program.row_axis()) && !looks_up(nest.program.position_axis());
}

void reduce_with_shared_lookups(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  Totals totals(nest);
  const int axis = nest.program.position_axis();
  std::vector<Scope> columns;
  for (int column = 0; column < nest.statement.extents.back().value; ++column)
    columns.push_back(span.outer.bind(nest.program.row_axis(), b.word(column)));
  Prefetcher prefetcher(nest.frame, false, axis);
  b.loop(span.first, span.last, 1, [&](Value* at) {
    prefetcher.streams(span.outer, at, 1);
    const Place place = span.outer.bind(axis, at).destination_place();
    Value* total = initial_total(nest, totals, place);
    for (const Scope& column : columns)
      total = totals.combined(total, totals.terms(column.bind(axis, at)));
    store(b, place, {total});
  });
}

}  // namespace

void reduce_rows(Nest& nest, const Span& span) {
  if (shares_lookups(nest)) return reduce_with_shared_lookups(nest, span);
  nest.for_each_position(span, false, [&](const Scope& position) { reduce_row(nest, position); });
}

}  // namespace indexjit::cpu
