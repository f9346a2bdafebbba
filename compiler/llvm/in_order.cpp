// The part that takes its positions in the order of the view.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

Value* emit_count(Nest& nest) {
  Builder& b = nest.b;
  llvm::AllocaInst* count = b.variable(b.word(0));
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    nest.for_each_point(span, false, [&](const Scope& point) {
      Value* truths = b.mask_bits(b.spread(point.enabled(), point.lanes()));
      b.increase(count, b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, truths));
    });
  });
  return b.get(count);
}

/// Never writes past its last row, even if the mask has changed since it was counted.
Value* emit_compact(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const auto& to = nest.statement.destination;
  const int axis = nest.program.position_axis();
  Value* end_row = frame.piece_word(offsetof(CompactPiece, end_row));
  llvm::AllocaInst* kept = b.variable(frame.piece_word(offsetof(CompactPiece, first_row)));
  const auto next_row = [&] {
    return b.at(frame.array(to.operand),
                b.CreateMul(b.get(kept), frame.number(nest.statement.compact_stride)));
  };
  const auto keep_one = [&](const Scope& position) {
    b.when(b.CreateAnd(position.enabled(), b.CreateICmpSLT(b.get(kept), end_row)), [&] {
      Value* row = next_row();
      nest.for_each_in_row(position, [&](const Scope& point) { write_point(nest, point, row); });
      b.increase(kept, b.word(1));
    });
  };
  const bool packs = !nest.program.has_row && nest.statement.compact_stride.is(to.dtype.size) &&
                     !is_complex(to.dtype) && !to.dtype.swapped;
  const int lanes = !packs ? 1 : b.features.avx512 ? 64 / static_cast<int>(to.dtype.size) : 16;
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    nest.sweep(span.first, span.last, {lanes, 1}, [&](Value* at, int width) {
      const Scope points = span.outer.bind(axis, at, width);
      if (width == 1) return keep_one(points);
      Value* keep = b.spread(points.enabled(), width);
      b.either(
          b.CreateICmpSLE(b.CreateAdd(b.get(kept), b.word(width)), end_row),
          [&] {
            b.increase(kept, append(b, next_row(), b.spread(points.value().real, width), keep));
          },
          [&] {
            b.when(b.any(keep), [&] {
              b.loop(at, b.CreateAdd(at, b.word(width)), 1,
                     [&](Value* one) { keep_one(span.outer.bind(axis, one)); });
            });
          },
          Odds::Likely);
    });
  });
  return b.get(kept);
}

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
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    Prefetcher(nest.frame, true, nest.program.position_axis()).stacks(span.outer);
    if (nest.program.reduces_row) return reduce_rows(nest, span);
    if (reads_neighbours(nest)) return write_from_neighbours(nest, span);
    if (gains_from_stages(nest)) return write_in_stages(nest, span);
    if (nest.program.has_row)
      return in_transposed_blocks(nest, span, [&](const Span& rows) { write_rows(nest, rows); });
    const auto point_by_point = [&] {
      nest.for_each_point(span, true, [&](const Scope& point) {
        if (nest.statement.writes()) write_point(nest, point);
      });
    };
    reads_ramps(nest) ? write_ramps(nest, span.outer, span.first, span.last, point_by_point)
                      : point_by_point();
  });
  finish_rows(nest);
  return nest.b.word(0);
}

}  // namespace indexjit::cpu
