// Counts the points that a mask keeps, packs them into a result, or writes to their rows.
#include <algorithm>

#include "compiler/llvm/numbering.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/position_list.h"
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

constexpr int kBatch = 128;
/// The same for a write, which decides for each block of so many positions.
constexpr int kSparseWriteBytes = 256;
constexpr int kMaskBlock = 4096;

Value* truths_of(Builder& b, const Scope& points) {
  return b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop,
                                b.mask_bits(b.spread(points.enabled(), points.lanes())));
}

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

Value* word_of_truths(Nest& nest, const Span& span, Value* at) {
  const Scope points =
      span.outer.only(nest.key_nodes).bind(nest.program.position_axis(), at, kWordLanes);
  return nest.b.mask_bits(nest.b.spread(points.enabled(), kWordLanes));
}

Value* end_of_words(Builder& b, const Span& span) {
  return b.CreateSub(span.last, b.CreateAnd(b.CreateSub(span.last, span.first), kWordLanes - 1));
}

/// Calls `body` for the positions whose condition holds, so that no branch depends on a single
/// truth, and no other position's values are read. Returns where the last whole word of them ends.
Value* for_each_chosen_row(Nest& nest, const Span& span, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Prefetcher prefetcher(nest.frame, true, axis);
  prefetcher.leave_out(nest.key_nodes);
  nest.sweep(span.first, span.last, {kWordLanes}, [&](Value* at, int /*lanes*/) {
    Value* bits = word_of_truths(nest, span, at);
    Value* dense =
        b.CreateICmpSGE(b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits), b.word(kDenseWord));
    b.for_each_bit(bits, [&](Value* bit) {
      Value* position = b.CreateNSWAdd(at, bit);
      if (nest.program.has_row) b.when(dense, [&] { prefetcher.streams(span.outer, position, 1); });
      body(span.outer.bind(axis, position));
    });
  });
  return end_of_words(b, span);
}

/// The same for single elements. Few of their misses would overlap, with so many truths between
/// them, so a batch is prefetched first.
Value* for_each_chosen_element(Nest& nest, const Span& span, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Prefetcher prefetcher(nest.frame, !nest.statement.compacts, axis);
  prefetcher.leave_out(nest.key_nodes);
  Value* list = b.local(b.getInt64Ty(), kBatch + kWordLanes);
  Value* end = end_of_words(b, span);
  llvm::AllocaInst* next = b.variable(span.first);
  const auto more = [&] { return b.CreateICmpSLT(b.get(next), end); };
  b.while_loop(more, [&] {
    llvm::AllocaInst* listed = b.variable(b.word(0));
    const auto list_word = [&] {
      b.for_each_bit(word_of_truths(nest, span, b.get(next)), [&](Value* bit) {
        Value* position = b.CreateNSWAdd(b.get(next), bit);
        prefetcher.skipping(span.outer, position, nest.key_nodes, nullptr);
        b.CreateStore(position, b.word_at(list, b.get(listed)));
        b.increase(listed, b.word(1));
      });
      b.increase(next, b.word(kWordLanes));
    };
    b.while_loop(
        [&] { return b.CreateAnd(more(), b.CreateICmpSLT(b.get(listed), b.word(kBatch))); },
        list_word);
    b.loop(b.word(0), b.get(listed), 1,
           [&](Value* entry) { body(span.outer.bind(axis, b.load_word(list, entry))); });
  });
  return end;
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
  nest.b.loop(for_each_chosen_row(nest, span, write), span.last, 1,
              [&](Value* at) { write(span.outer.bind(nest.program.position_axis(), at)); });
}

bool writes_masked_elements(const Nest& nest) {
  const auto& s = nest.statement;
  const auto is_plain = [](const Instruction& node) {
    return node.op != Op::Lookup && !node.can_fail();
  };
  return !nest.program.has_row && s.writes() && s.condition >= 0 && nest.program.walked < 0 &&
         !s.repeats(nest.program.position_axis()) && nest.natural_lanes() > 1 &&
         std::ranges::all_of(s.nodes, is_plain) && has_plain_condition(nest);
}

/// Takes blocks in vectors, but goes from bit to bit after one that had few truths.
void write_masked_elements(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  const int most = kMaskBlock * nest.statement.destination.dtype.size / kSparseWriteBytes;
  llvm::AllocaInst* truths = b.variable(b.word(kMaskBlock));
  b.loop(span.first, span.last, kMaskBlock, [&](Value* first) {
    const Span block{span.outer, first,
                     b.smaller(b.CreateAdd(first, b.word(kMaskBlock)), span.last), span.origin};
    Value* sparse = b.CreateICmpSLT(b.get(truths), b.word(most));
    b.set(truths, b.word(0));
    llvm::AllocaInst* next = b.variable(first);
    b.when(sparse, [&] {
      b.set(next, for_each_chosen_element(nest, block, [&](const Scope& point) {
              write_point(nest, point);
              b.increase(truths, b.word(1));
            }));
    });
    nest.for_each_point({span.outer, b.get(next), block.last, span.origin}, true,
                        [&](const Scope& points) {
                          b.increase(truths, truths_of(b, points));
                          write_point(nest, points);
                        });
  });
}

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
