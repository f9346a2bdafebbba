// The segmented loop: takes one segment at a time, keeps its totals in registers, and stores them
// once. It serves offsets, prepared groupings and dense axes alike.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// A wide row is reduced a few vectors at a time, over this many positions. That many rows are
/// being read at once, which the hardware's prefetcher can still follow.
constexpr int kBlock = 16;

class Reduction {
 public:
  explicit Reduction(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        how_(nest.statement.combine),
        dtype_(nest.statement.destination.dtype),
        axis_(nest.program.position_axis()) {}

  void of_rows(const Span& span, Value* row) {
    const auto in_chunks = [&](Value* first, Value* last) {
      const auto chunk = [&](Value* column, int lanes, Value* active) {
        const Place place = place_in_row(nest_, row, column, lanes);
        llvm::AllocaInst* total = b_.variable(load(b_, place, active).real);
        one_by_one(span, first, last, [&](const Scope& position) {
          prefetch_columns(b_, position, column, lanes);
          add(total, position.bind(nest_.program.row_axis(), column, lanes, active));
        });
        store(b_, place, {b_.get(total)}, active);
      };
      nest_.for_each_row_chunk(chunk, b_.features.vector_bytes >= 32 ? 4 : 2);
    };
    if (!nest_.program.banded) return in_chunks(span.first, span.last);
    b_.loop(span.first, span.last, kBlock, [&](Value* first) {
      in_chunks(first, b_.smaller(b_.CreateAdd(first, b_.word(kBlock)), span.last));
    });
  }

  void of_elements(const Span& span, Value* address) {
    const Place place{address, 1, dtype_};
    llvm::AllocaInst* total = b_.variable(load(b_, place).real);
    Value* rest = span.first;
    if (nest_.program.in_lanes) {
      rest = b_.CreateAdd(rest, b_.CreateAnd(b_.CreateSub(span.last, rest), -kRunLanes));
      b_.when(b_.CreateICmpNE(rest, span.first), [&] {
        llvm::AllocaInst* lanes =
            b_.variable(b_.spread(identity(b_, how_, dtype_).real, kRunLanes));
        b_.loop(span.first, rest, kRunLanes, [&](Value* at) {
          Prefetcher(nest_.frame, false, axis_).streams(span.outer, at, kRunLanes);
          add(lanes, span.outer.bind(axis_, at, kRunLanes));
        });
        b_.set(total, combine(b_, how_, dtype_, {b_.get(total)},
                              {reduce_lanes(b_, how_, dtype_, b_.get(lanes))})
                          .real);
      });
    }
    one_by_one(span, rest, span.last, [&](const Scope& point) { add(total, point); });
    store(b_, place, {b_.get(total)});
  }

 private:
  /// Prefetches past the segment's end, since the next one goes on from there.
  void one_by_one(const Span& span, Value* first, Value* last, Body body) {
    Prefetcher prefetcher(nest_.frame, false, axis_);
    Value* final = b_.CreateSub(nest_.frame.extent(axis_), b_.word(1));
    Value* ahead = prefetcher.lookahead();
    b_.loop(first, last, 1, [&](Value* at) {
      prefetcher.looked_up(span.outer, b_.smaller(b_.CreateAdd(at, ahead), final), true);
      Scope position = span.outer.bind(axis_, at);
      position.later_rows = prefetcher.take_later_rows();
      body(position);
    });
  }

  void add(llvm::AllocaInst* total, const Scope& point) {
    const Number value = choose(b_, point.enabled(), point.value(), identity(b_, how_, dtype_));
    b_.set(total, combine(b_, how_, dtype_, {b_.get(total)}, value).real);
  }

  Nest& nest_;
  Builder& b_;
  Combine how_;
  DType dtype_;
  int axis_;
};

}  // namespace

Value* emit_segments(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  Reduction reduction(nest);
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    Value* key = span.outer.key();
    llvm::AllocaInst* row = b.variable(b.at(frame.array(nest.statement.destination.operand), key));
    const auto log = [&] {
      b.CreateStore(key, frame.piece_pointer(offsetof(Piece, keys)));
      b.set(row, frame.piece_pointer(offsetof(SegmentPiece, totals)));
    };
    b.when(b.CreateICmpSLT(b.CreateAdd(span.origin, span.first),
                           frame.piece_word(offsetof(SegmentPiece, shared_end))),
           log, Odds::Unlikely);
    nest.program.has_row ? reduction.of_rows(span, b.get(row))
                         : reduction.of_elements(span, b.get(row));
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
