// The parts that visit each destination element's updates in the order of the view.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kMembersAhead = 16;
/// A group is walked once for so many vectors of its row.
constexpr int kGroupedVectors = 2;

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
    if (nest.program.reduces_row) return reduce_rows(nest, span);
    if (reads_neighbours(nest)) return write_from_neighbours(nest, span);
    if (gains_from_stages(nest)) return write_in_stages(nest, span);
    if (nest.program.has_row) {
      return in_transposed_blocks(nest, span, [&](const Span& rows) {
        nest.for_each_position(rows, true,
                               [&](const Scope& position) { write_row(nest, position); });
      });
    }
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

Value* emit_grouped(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const auto& to = nest.statement.destination;
  const Combine how = nest.statement.combine;
  const int row = nest.program.row_axis();
  Value* keys = frame.piece_pointer(offsetof(Piece, keys));
  Value* positions = frame.piece_pointer(offsetof(Piece, positions));
  Value* end = frame.piece_word(offsetof(Piece, end));
  // A large group is walked in no order that hardware could
  // follow.
  const auto prefetch_values = [&](Value* position, Value* column, int lanes) {
    const auto [outer, coordinate] = nest.locate(Scope(frame).speculative(false), position);
    Prefetcher prefetcher(frame, false, nest.program.position_axis());
    prefetcher.looked_up(outer, coordinate);
    prefetcher.skipping(outer, coordinate, nest.key_nodes, nullptr);
    Scope later(frame);
    later.later_rows = prefetcher.take_later_rows();
    if (column != nullptr) prefetch_columns(b, later, column, lanes);
  };

  llvm::AllocaInst* next = b.variable(frame.piece_word(offsetof(Piece, begin)));
  b.while_loop(
      [&] { return b.CreateICmpSLT(b.get(next), end); },
      [&] {
        Value* first = b.get(next);
        Value* key = b.load_word(keys, first);
        b.while_loop(
            [&] {
              Value* at = b.smaller(b.get(next), b.CreateSub(end, b.word(1)));
              return b.CreateAnd(b.CreateICmpEQ(b.load_word(keys, at), key),
                                 b.CreateICmpEQ(at, b.get(next)));
            },
            [&] { b.increase(next, b.word(1)); });

        nest.for_each_row_chunk(
            [&](Value* column, int lanes, Value* active) {
              const auto in_row = [&](const Scope& scope) {
                return row < 0 ? scope : scope.bind(row, column, lanes, active);
              };
              const Place place =
                  place_in_row(nest, b.at(frame.array(to.operand), key), column, lanes);
              llvm::AllocaInst* total =
                  b.variable(cast(b, load(b, place, active), to.dtype, f32).real);
              llvm::AllocaInst* touched = b.variable(b.spread(b.getFalse(), lanes));
              b.loop(first, b.get(next), 1, [&](Value* member) {
                b.when(b.CreateICmpSLT(b.CreateAdd(member, b.word(kMembersAhead)), b.get(next)),
                       [&] {
                         prefetch_values(
                             b.load_word(positions, b.CreateAdd(member, b.word(kMembersAhead))),
                             column, lanes);
                       });
                const Scope point = in_row(nest.at_position(b.load_word(positions, member)));
                Value* enabled = b.spread(b.both(point.enabled(), b.getTrue()), lanes);
                const Number sum =
                    combine(b, how, f32, {b.get(total)}, cast(b, point.value(), to.dtype, f32));
                b.set(total, b.CreateSelect(enabled, sum.real, b.get(total)));
                b.set(touched, b.CreateOr(b.get(touched), enabled));
              });
              Value* mask = nest.statement.condition < 0 ? active : b.get(touched);
              store(b, place, cast(b, {b.get(total)}, f32, to.dtype), mask);
            },
            kGroupedVectors);
      });
  return b.word(0);
}

}  // namespace indexjit::cpu
