// The parts that visit each destination element's updates in the order of the view.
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

/// Never writes past row `high`, even if the mask has changed since it was counted.
Value* emit_compact(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const auto& to = nest.statement.destination;
  const int axis = nest.program.position_axis();
  Value* high = frame.piece_word(offsetof(Piece, high));
  llvm::AllocaInst* kept = b.variable(frame.piece_word(offsetof(Piece, low)));
  const auto next_row = [&] {
    return b.at(frame.array(to.operand),
                b.CreateMul(b.get(kept), frame.number(nest.statement.compact_stride)));
  };
  const auto keep_one = [&](const Scope& position) {
    b.when(b.CreateAnd(position.enabled(), b.CreateICmpSLT(b.get(kept), high)), [&] {
      Value* row = next_row();
      nest.for_each_in_row(position, [&](const Scope& point) { write_point(nest, point, row); });
      b.increase(kept, b.word(1));
    });
  };
  const bool packs = !nest.program.has_row && nest.statement.compact_stride.is(to.dtype.size) &&
                     !is_complex(to.dtype) && !to.dtype.swapped;
  const int lanes = !packs ? 1 : b.features.avx512 ? 64 / static_cast<int>(to.dtype.size) : 8;
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    nest.sweep(span.first, span.last, {lanes, 1}, [&](Value* at, int width) {
      const Scope points = span.outer.bind(axis, at, width);
      if (width == 1) return keep_one(points);
      Value* keep = b.spread(points.enabled(), width);
      b.either(
          b.CreateICmpSLE(b.CreateAdd(b.get(kept), b.word(width)), high),
          [&] {
            b.increase(kept, b.append(next_row(), b.spread(points.value().real, width), keep));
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

}  // namespace

Value* emit_direct(Nest& nest) {
  if (nest.statement.combine == Combine::Count) return emit_count(nest);
  if (nest.statement.compacts) return emit_compact(nest);
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    if (gains_from_stages(nest)) return write_in_stages(nest, span);
    if (nest.program.has_row) {
      return nest.for_each_position(span, true,
                                    [&](const Scope& position) { write_row(nest, position); });
    }
    nest.for_each_point(span, true, [&](const Scope& point) {
      if (nest.statement.writes()) write_point(nest, point);
    });
  });
  finish_rows(nest);
  return nest.b.word(0);
}

Value* emit_keys(Nest& nest) {
  Builder& b = nest.b;
  Value* keys = nest.frame.piece_pointer(offsetof(Piece, keys));
  Value* begin = nest.frame.piece_word(offsetof(Piece, begin));
  nest.for_each_span(Scope(nest.frame).only(nest.key_nodes), [&](const Span& span) {
    b.loop(span.first, span.last, 1, [&](Value* at) {
      const Scope position = span.outer.bind(nest.program.position_axis(), at);
      Value* key = b.choose(position.enabled(), position.key(), b.word(driver::kNoKey));
      b.CreateStore(key, b.word_at(keys, b.CreateSub(b.CreateAdd(span.origin, at), begin)));
    });
  });
  return b.word(0);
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
  Address within_row;
  if (row >= 0) within_row.axes = {{row, to.form.coefficient(row)}};
  const std::vector<bool> no_nodes(nest.statement.nodes.size());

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

        nest.for_each_row_chunk([&](Value* column, int lanes, Value* active) {
          const auto in_row = [&](const Scope& scope) {
            return row < 0 ? scope : scope.bind(row, column, lanes, active);
          };
          const Place place = in_row(Scope(frame).only(no_nodes))
                                  .place(b.at(frame.array(to.operand), key), within_row, to.dtype);
          llvm::AllocaInst* total = b.variable(cast(b, load(b, place, active), to.dtype, f32).real);
          llvm::AllocaInst* touched = b.variable(b.spread(b.getFalse(), lanes));
          b.loop(first, b.get(next), 1, [&](Value* member) {
            const Scope point = in_row(nest.at_position(b.load_word(positions, member)));
            Value* enabled = b.spread(b.both(point.enabled(), b.getTrue()), lanes);
            const Number sum =
                combine(b, how, f32, {b.get(total)}, cast(b, point.value(), to.dtype, f32));
            b.set(total, b.CreateSelect(enabled, sum.real, b.get(total)));
            b.set(touched, b.CreateOr(b.get(touched), enabled));
          });
          Value* mask = nest.statement.condition < 0 ? active : b.get(touched);
          store(b, place, cast(b, {b.get(total)}, f32, to.dtype), mask);
        });
      });
  return b.word(0);
}

}  // namespace indexjit::cpu
