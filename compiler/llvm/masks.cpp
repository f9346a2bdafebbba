// Counts the points that a mask keeps, and packs them into a result.
#include <algorithm>

#include "compiler/llvm/chosen.h"
#include "compiler/llvm/numbering.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/position_list.h"
#include "compiler/llvm/spread.h"

namespace indexjit::cpu {
namespace {

/// Going from bit to bit beats packing vectors where fewer elements are kept than one in so many
/// bytes.
constexpr int kSparseBytes = 128;

/// Never writes past its last row, even if the mask has changed since it was counted.
class Compaction {
 public:
  explicit Compaction(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        axis_(nest.program.position_axis()),
        end_row_(nest.frame.piece_word(offsetof(CompactPiece, end_row))),
        kept_(b_.variable(nest.frame.piece_word(offsetof(CompactPiece, first_row)))) {}

  /// Returns the row after the last that it has written.
  Value* emit() {
    Frame& frame = nest_.frame;
    const DType dtype = nest_.statement.destination.dtype;
    const bool packs = !nest_.program.has_row && nest_.statement.compact_stride.is(dtype.size) &&
                       !is_complex(dtype) && !dtype.swapped;
    const int lanes = !packs ? 1 : b_.features.avx512 ? 64 / static_cast<int>(dtype.size) : 16;
    Value* positions = b_.CreateSub(frame.piece_word(offsetof(Piece, end)),
                                    frame.piece_word(offsetof(Piece, begin)));
    Value* sparse = b_.CreateICmpSLT(
        b_.CreateSub(end_row_, b_.get(kept_)),
        b_.CreateUDiv(positions, b_.word(std::max<int>(kSparseBytes / dtype.size, 1))));
    Prefetcher prefetcher(frame, false, axis_);
    prefetcher.leave_out(nest_.key_nodes);
    for_each_numbered_block(nest_, [&](const Span& span) {
      if (prefetcher.looks_ahead()) return keep_by_lists(span, prefetcher);
      llvm::AllocaInst* next = b_.variable(span.first);
      if (has_plain_condition(nest_))
        b_.when(packs ? sparse : nullptr, [&] {
          const auto for_each = packs ? for_each_chosen_element : for_each_chosen_row;
          b_.set(next, for_each(nest_, span, [&](const Scope& each) { keep_if_chosen(each); }));
        });
      nest_.sweep(b_.get(next), span.last, {lanes, 1}, [&](Value* at, int width) {
        width == 1 ? keep_if_chosen(span.outer.bind(axis_, at)) : pack(span, at, width);
      });
    });
    return b_.get(kept_);
  }

 private:
  Value* next_row() {
    return b_.at(nest_.frame.array(nest_.statement.destination.operand),
                 b_.CreateMul(b_.get(kept_), nest_.frame.number(nest_.statement.compact_stride)));
  }

  void keep_if_chosen(const Scope& position) { keep_if(position.enabled(), position); }

  void keep_if(Value* chosen, const Scope& position) {
    b_.when(b_.both(chosen, b_.CreateICmpSLT(b_.get(kept_), end_row_)), [&] {
      Value* row = next_row();
      nest_.for_each_in_row(position, [&](const Scope& point) { write_point(nest_, point, row); });
      b_.increase(kept_, b_.word(1));
    });
  }

  /// For values that are looked up in a large table. A list fills up however sparse the mask is.
  void keep_by_lists(const Span& span, Prefetcher& prefetcher) {
    const Scope truths = span.outer.only(nest_.key_nodes);
    const std::vector<bool> values =
        with_inputs(nest_.statement.nodes, value_nodes(nest_.statement));
    const Scope outer = span.outer.only(values);
    const int lanes = suits_vectors(nest_, nest_.key_nodes) ? b_.features.vector_bytes / 4 : 1;
    llvm::AllocaInst* next = b_.variable(span.first);
    const auto list_and_keep = [&] {
      Value* stop = b_.smaller(span.last, b_.CreateAdd(b_.get(next), b_.word(INT32_MAX)));
      PositionList list(nest_, outer, b_.get(next));
      const auto fill = [&](int count) {
        b_.while_loop(
            [&] {
              return b_.CreateAnd(
                  b_.CreateICmpSLE(b_.get(next), b_.CreateSub(stop, b_.word(count))),
                  b_.CreateICmpSLT(list.size(), b_.word(PositionList::kCapacity)));
            },
            [&] {
              Value* chosen = truths.bind(axis_, b_.get(next), count).enabled();
              list.add(b_.get(next), count, b_.spread(chosen, count));
              b_.increase(next, b_.word(count));
            });
      };
      if (lanes > 1) fill(lanes);
      fill(1);
      list.for_each(prefetcher, false, [&](const Scope& position) { keep_if(nullptr, position); });
    };
    b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(next), span.last); }, list_and_keep);
  }

  void pack(const Span& span, Value* at, int lanes) {
    b_.when(b_.CreateNot(nest_.has_traffic(Traffic::Cached)),
            [&] { Prefetcher(nest_.frame, false, axis_).streams(span.outer, at, lanes); });
    const Scope points = span.outer.bind(axis_, at, lanes);
    Value* keep = b_.spread(points.enabled(), lanes);
    Value* end = b_.CreateAdd(at, b_.word(lanes));
    const auto whole = [&] {
      b_.increase(kept_, append(b_, next_row(), b_.spread(points.value().real, lanes), keep));
    };
    const auto one_by_one = [&] {
      b_.when(b_.any(keep), [&] {
        b_.loop(at, end, 1, [&](Value* one) { keep_if_chosen(span.outer.bind(axis_, one)); });
      });
    };
    b_.either(b_.CreateICmpSLE(b_.CreateAdd(b_.get(kept_), b_.word(lanes)), end_row_), whole,
              one_by_one, Odds::Likely);
  }

  Nest& nest_;
  Builder& b_;
  int axis_;
  Value* end_row_;
  llvm::AllocaInst* kept_;
};

}  // namespace

Value* emit_count(Nest& nest) {
  Builder& b = nest.b;
  llvm::AllocaInst* count = b.variable(b.word(0));
  const auto add = [&](const Scope& points) { b.increase(count, truths_of(b, points)); };
  if (std::optional<Spread> spread = Spread::of(nest)) {
    for_each_spread_point(nest, *spread, add);
  } else {
    nest.for_each_span(Scope(nest.frame),
                       [&](const Span& span) { nest.for_each_point(span, false, add); });
  }
  return b.get(count);
}

Value* emit_compact(Nest& nest) { return Compaction(nest).emit(); }

}  // namespace indexjit::cpu
