// Counts the points that a mask keeps, packs them into a result, or writes to their rows.
#include <algorithm>

#include "compiler/llvm/numbering.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/spread.h"

namespace indexjit::cpu {
namespace {

/// The truths that are gathered into one word.
constexpr int kWordLanes = 64;
/// With so many of them true, a later row is likely enough to be needed for a prefetch.
constexpr int kDenseWord = 16;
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

/// Calls `body` for the positions whose condition holds, so that no branch depends on a single
/// truth, and no other position's values are read. Returns where the last whole word of them ends.
Value* for_each_chosen(Nest& nest, const Span& span, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Prefetcher prefetcher(nest.frame, true, axis);
  prefetcher.leave_out(nest.key_nodes);
  nest.sweep(span.first, span.last, {kWordLanes}, [&](Value* at, int lanes) {
    Value* truths = span.outer.only(nest.key_nodes).bind(axis, at, lanes).enabled();
    Value* bits = b.mask_bits(b.spread(truths, lanes));
    Value* dense =
        b.CreateICmpSGE(b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits), b.word(kDenseWord));
    b.for_each_bit(bits, [&](Value* bit) {
      Value* position = b.CreateNSWAdd(at, bit);
      if (nest.program.has_row) b.when(dense, [&] { prefetcher.streams(span.outer, position, 1); });
      body(span.outer.bind(axis, position));
    });
  });
  return b.CreateSub(span.last, b.CreateAnd(b.CreateSub(span.last, span.first), kWordLanes - 1));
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
    for_each_numbered_block(nest_, [&](const Span& span) {
      llvm::AllocaInst* next = b_.variable(span.first);
      if (has_plain_condition(nest_))
        b_.when(packs ? sparse : nullptr, [&] {
          b_.set(next,
                 for_each_chosen(nest_, span, [&](const Scope& each) { keep_if_chosen(each); }));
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

  void keep_if_chosen(const Scope& position) {
    b_.when(b_.CreateAnd(position.enabled(), b_.CreateICmpSLT(b_.get(kept_), end_row_)), [&] {
      Value* row = next_row();
      nest_.for_each_in_row(position, [&](const Scope& point) { write_point(nest_, point, row); });
      b_.increase(kept_, b_.word(1));
    });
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

bool writes_masked_rows(const Nest& nest) {
  const Program& program = nest.program;
  const int condition = nest.statement.condition;
  const auto is_plain = [](const Instruction& node) {
    return node.op != Op::Lookup && !node.can_fail();
  };
  return program.has_row && condition >= 0 && program.walked < 0 &&
         (nest.frame.axes[condition] & axis_bit(program.row_axis())) == 0 && !program.tiled &&
         !program.fetches_by(Fetch::Type::Crosswise) &&
         std::ranges::all_of(nest.statement.nodes, is_plain) && has_plain_condition(nest);
}

void write_masked_rows(Nest& nest, const Span& span) {
  const auto write = [&](const Scope& position) { write_row(nest, position); };
  nest.b.loop(for_each_chosen(nest, span, write), span.last, 1,
              [&](Value* at) { write(span.outer.bind(nest.program.position_axis(), at)); });
}

Value* emit_count(Nest& nest) {
  Builder& b = nest.b;
  llvm::AllocaInst* count = b.variable(b.word(0));
  const auto add = [&](const Scope& point) {
    Value* truths = b.mask_bits(b.spread(point.enabled(), point.lanes()));
    b.increase(count, b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, truths));
  };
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
