// Counts the points that a mask keeps, and packs them into a result.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// The truths that are gathered into one word.
constexpr int kWordLanes = 64;
/// Going from bit to bit beats packing vectors where fewer elements are kept than one in so many
/// bytes.
constexpr int kSparseBytes = 128;

/// Whether vectors can work out the condition with plain loads.
bool has_plain_condition(const Nest& nest) {
  const int axis = nest.program.position_axis();
  for (std::size_t id = 0; id < nest.key_nodes.size(); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (!nest.key_nodes[id] || (nest.frame.axes[id] & axis_bit(axis)) == 0) continue;
    if (node.op == Op::Lookup || node.op == Op::Segment || row_of(node.op).divides ||
        (node.op == Op::Load && !node.form.coefficient(axis).is(node.dtype.size)))
      return false;
  }
  return !is_long(nest.statement);
}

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
    nest_.for_each_span(Scope(frame), [&](const Span& span) {
      llvm::AllocaInst* next = b_.variable(span.first);
      if (has_plain_condition(nest_))
        b_.when(packs ? sparse : nullptr, [&] { b_.set(next, by_bits(span)); });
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

  void keep_if_chosen(const Scope& position) {
    b_.when(b_.CreateAnd(position.enabled(), b_.CreateICmpSLT(b_.get(kept_), end_row_)), [&] {
      Value* row = next_row();
      nest_.for_each_in_row(position, [&](const Scope& point) { write_point(nest_, point, row); });
      b_.increase(kept_, b_.word(1));
    });
  }

  /// Visits only the positions that are kept, so no branch depends on a single truth, and no other
  /// value is read. Returns where its last whole word ends.
  Value* by_bits(const Span& span) {
    nest_.sweep(span.first, span.last, {kWordLanes}, [&](Value* at, int lanes) {
      Value* truths = span.outer.only(nest_.key_nodes).bind(axis_, at, lanes).enabled();
      b_.for_each_bit(b_.mask_bits(b_.spread(truths, lanes)), [&](Value* bit) {
        keep_if_chosen(span.outer.bind(axis_, b_.CreateNSWAdd(at, bit)));
      });
    });
    return b_.CreateSub(span.last,
                        b_.CreateAnd(b_.CreateSub(span.last, span.first), kWordLanes - 1));
  }

  void pack(const Span& span, Value* at, int lanes) {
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
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    nest.for_each_point(span, false, [&](const Scope& point) {
      Value* truths = b.mask_bits(b.spread(point.enabled(), point.lanes()));
      b.increase(count, b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, truths));
    });
  });
  return b.get(count);
}

Value* emit_compact(Nest& nest) { return Compaction(nest).emit(); }

}  // namespace indexjit::cpu
