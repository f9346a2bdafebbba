// The part that takes its positions in the order of the view.
#include <algorithm>

#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/spread.h"

namespace indexjit::cpu {
namespace {

/// A check that is given `keys` only writes there the index at its first position.
void report_index(Nest& nest) {
  Builder& b = nest.b;
  const auto& nodes = nest.statement.nodes;
  if (nodes.empty() || nodes.back().op != Op::Lookup) return;
  Value* keys = nest.frame.piece_pointer(offsetof(Piece, keys));
  llvm::BasicBlock* checking = b.new_block("checking");
  llvm::BasicBlock* reporting = b.new_block("reporting");
  b.CreateCondBr(b.CreateIsNull(keys), checking, reporting);
  b.SetInsertPoint(reporting);
  std::vector<bool> earlier(nodes.size(), true);
  earlier.back() = false;
  const auto [outer, coordinate] =
      nest.locate(Scope(nest.frame).only(earlier), nest.frame.piece_word(offsetof(Piece, begin)));
  const int index = nodes.back().a;
  const Number value = outer.bind(nest.program.position_axis(), coordinate).cell(index).number;
  b.CreateStore(cast(b, value, nodes[index].dtype, i64).real, keys);
  b.CreateRet(b.word(0));
  b.SetInsertPoint(checking);
}

}  // namespace

Value* emit_direct(Nest& nest) {
  if (nest.statement.combine == Combine::Check) report_index(nest);
  if (nest.statement.combine == Combine::Count) return emit_count(nest);
  if (nest.statement.compacts) return emit_compact(nest);
  const auto write = [&](const Scope& points) { write_point(nest, points); };
  if (lists_twins(nest)) {
    for_each_listed_twin(nest, true, write);
    return nest.b.word(0);
  }
  if (auto spread =
          nest.statement.destination.form.lookups.empty() ? Spread::of(nest) : std::nullopt) {
    for_each_spread_point(nest, *spread, write);
    return nest.b.word(0);
  }
  nest.hoist_columns();
  if (nest.program.abreast > 1) nest.first_position = write_passes_abreast(nest);
  if (may_have_short_passes(nest)) nest.first_position = write_short_passes(nest);
  for_each_span_with_maths(nest, [&](const Span& span) {
    Prefetcher(nest.frame, true, nest.program.position_axis()).later_spans(span.outer);
    if (nest.program.reduces_row) return reduce_rows(nest, span);
    if (reads_neighbours(nest)) return write_from_neighbours(nest, span);
    if (gains_from_stages(nest)) return write_in_stages(nest, span);
    if (writes_masked_rows(nest)) return write_masked_rows(nest, span);
    if (scatters_masked_rows(nest))
      return for_each_masked_row(nest, span, true, [&](const Scope& row) { write_row(nest, row); });
    if (writes_masked_elements(nest)) return write_masked_elements(nest, span);
    if (unrolls_tiles(nest)) return for_each_tiled_point(nest, span, true, write);
    if (nest.program.has_row && !nest.overshoots(span))
      return in_transposed_blocks(nest, span, [&](const Span& rows) { write_rows(nest, rows); });
    const auto point_by_point = [&] {
      nest.for_each_point(span, true, [&](const Scope& point) {
        if (nest.statement.writes()) write_point(nest, point);
      });
    };
    follows_ramps(nest) ? write_ramps(nest, span, point_by_point) : point_by_point();
  });
  finish_rows(nest);
  return nest.b.word(0);
}

}  // namespace indexjit::cpu
