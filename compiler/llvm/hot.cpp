// The part that sums by key, for updates that go to few destinations anywhere in a large range.
// A hash finds a key's accumulators in the same few instructions however many keys there are, on
// any CPU. Keys in a narrow window, such as class labels, need not even that.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

namespace {

/// Positions whose accumulators are found ahead of their transposed rows.
constexpr int kFoundAhead = 256;

/// Finds the accumulators of keys.
class Finder {
 public:
  explicit Finder(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        frame_(nest.frame),
        multiplier_(b_.variable(present_multiplier())) {}

  /// A key's distance from the window's start, in bytes of the destination.
  Value* into_window(const Scope& position) {
    return position.key_from(frame_.piece_word(offsetof(HotPiece, window_low)));
  }
  Value* outside_window(Value* distance) {
    return b_.CreateICmpUGE(distance, frame_.piece_word(offsetof(HotPiece, window_bytes)));
  }
  Value* in_window(Value* distance) {
    const DType dtype = nest_.statement.destination.dtype;
    const std::int64_t scale =
        hot_copies(accumulator(dtype).size) * accumulator(dtype).size / dtype.size;
    return b_.at(frame_.piece_pointer(offsetof(SumPiece, totals)),
                 b_.CreateMul(distance, b_.word(scale)));
  }

  Value* not_in_slot(Value* key) {
    return b_.CreateICmpNE(b_.CreateLoad(b_.getInt64Ty(), slot(offsetof(HotPiece, slot_keys), key)),
                           key);
  }
  Value* in_slot(Value* key) {
    return b_.CreateLoad(b_.getPtrTy(), slot(offsetof(HotPiece, slot_totals), key));
  }

  /// For any key.
  Value* anywhere(const Scope& position) {
    Value* key = position.key();
    Value* distance = into_window(position);
    llvm::AllocaInst* totals = b_.variable(in_window(distance));
    b_.when(outside_window(distance), [&] {
      b_.either(
          not_in_slot(key), [&] { b_.set(totals, ask_driver(key)); },
          [&] { b_.set(totals, in_slot(key)); });
    });
    return b_.get(totals);
  }

 private:
  Value* field(std::size_t offset) {
    return b_.at(frame_.piece, b_.word(static_cast<std::int64_t>(offset)));
  }
  Value* present_multiplier() {
    return b_.CreateLoad(b_.getInt64Ty(), field(offsetof(HotPiece, multiplier)));
  }
  Value* slot(std::size_t array, Value* key) {
    Value* product = b_.CreateMul(key, b_.get(multiplier_));
    return b_.word_at(field(array), b_.CreateLShr(product, 64 - kHotTableBits));
  }
  Value* ask_driver(Value* key) {
    Value* totals = ask_for_totals(frame_, key);
    b_.set(multiplier_, present_multiplier());
    return totals;
  }

  Nest& nest_;
  Builder& b_;
  Frame& frame_;
  llvm::AllocaInst* multiplier_;
};

/// With many updates to each element, most change no extreme, and a comparison shows that. Ties are
/// common, and change nothing either, unless -0 is the one that should be the lower.
void accumulate_hot(Nest& nest, const Scope& point, Value* pointer) {
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  if (!row_of(how).compares || !is_real(dtype) || point.lanes() > 1)
    return accumulate(nest, point, pointer);
  const Place place{pointer, 1, dtype};
  const Number value = widened_value(nest, point);
  b.when(point.enabled(), [&] {
    Value* current = load(b, place).real;
    const auto [lower, higher] =
        how == Combine::Max ? std::pair(value.real, current) : std::pair(current, value.real);
    Value* negative_zero = llvm::ConstantFP::getNegativeZero(higher->getType());
    llvm::BasicBlock* change = b.new_block("change");
    llvm::BasicBlock* done = b.new_block("done");
    b.jump_if(b.CreateFCmpUGT(lower, higher), change);
    b.jump_if(same_bits(b, {higher}, {negative_zero}), change);
    b.CreateBr(done);
    b.SetInsertPoint(change);
    update(b, how, place, value);
    b.CreateBr(done);
    b.SetInsertPoint(done);
  });
}

using Add = llvm::function_ref<void(const Scope& position, Value* totals, Value* coordinate)>;

/// Blocks come back to a position for each band of its row. Its key is looked for only once, since
/// the table may forget it meanwhile, and a second entry would change how the sum rounds.
void in_blocks(Finder& finder, Nest& nest, const Span& span, Add add) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Value* found = b.local(b.getPtrTy(), kFoundAhead);
  b.loop(span.first, span.last, kFoundAhead, [&](Value* first) {
    Value* last = b.smaller(b.CreateAdd(first, b.word(kFoundAhead)), span.last);
    const auto slot = [&](Value* at) { return b.word_at(found, b.CreateSub(at, first)); };
    b.loop(first, last, 1, [&](Value* at) {
      const Scope position = span.outer.bind(axis, at);
      b.when(position.enabled(), [&] { b.CreateStore(finder.anywhere(position), slot(at)); });
    });
    in_transposed_blocks(nest, {span.outer, first, last, span.origin}, [&](const Span& rows) {
      nest.for_each_position(rows, false, [&](const Scope& position) {
        Value* at = position.coordinate(axis);
        b.when(position.enabled(),
               [&] { add(position, b.CreateLoad(b.getPtrTy(), slot(at)), at); });
      });
    });
  });
}

}  // namespace

Value* ask_for_totals(Frame& frame, Value* key) {
  Builder& b = frame.b;
  // Loaded here, and not where the kernel starts, since not every piece has it.
  Value* miss = b.CreateLoad(b.getPtrTy(), b.at(frame.piece, b.word(offsetof(HotPiece, miss))));
  auto* type = llvm::FunctionType::get(b.getPtrTy(), {b.getPtrTy(), b.getInt64Ty()}, false);
  Value* totals = b.CreateCall(type, miss, {frame.piece, key});
  b.return_if(b.CreateIsNull(totals), kOverflow);
  return totals;
}

Value* emit_hot(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  Finder finder(nest);
  const bool has_row = nest.program.has_row;
  Value* size = b.word(accumulator(nest.statement.destination.dtype).size);
  Value* copies = has_row ? frame.piece_word(offsetof(SumPiece, copies)) : b.word(kHotCopies);
  Value* copy_bytes =
      has_row ? b.CreateMul(frame.piece_word(offsetof(SumPiece, width)), size) : size;
  // A position takes the copy that the low bits of its coordinate give.
  const auto add = [&](const Scope& position, Value* totals, Value* coordinate) {
    Value* copy =
        b.CreateAnd(b.CreateAnd(coordinate, kHotCopies - 1), b.CreateSub(copies, b.word(1)));
    Value* row = b.at(totals, b.CreateMul(copy, copy_bytes));
    nest.for_each_in_row(position, [&](const Scope& point) {
      Value* column = has_row ? point.coordinate(nest.program.row_axis()) : b.word(0);
      accumulate_hot(nest, point, b.at(row, b.CreateMul(column, size)));
    });
  };
  const auto slow = [&](const Scope& position) {
    add(position, finder.anywhere(position), position.coordinate(nest.program.position_axis()));
  };
  const auto by_window = [&](const Scope& position, int place, llvm::BasicBlock* otherwise) {
    Value* distance = finder.into_window(position);
    b.jump_if(finder.outside_window(distance), otherwise);
    add(position, finder.in_window(distance), b.word(place));
  };
  const auto by_slot = [&](const Scope& position, int place, llvm::BasicBlock* otherwise) {
    b.jump_if(finder.not_in_slot(position.key()), otherwise);
    add(position, finder.in_slot(position.key()), b.word(place));
  };
  Prefetcher prefetcher(frame, false, nest.program.position_axis());
  const bool lean = nest.unroll() > 1 && prefetcher.has_narrow_rows();
  const int group = has_row ? kHotCopies : 2 * kHotCopies;
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    const auto hashed = [&] { nest.for_each_hopefully(span, group, prefetcher, by_slot, slow); };
    if (nest.program.fetches_by(Fetch::Type::Crosswise)) return in_blocks(finder, nest, span, add);
    if (!lean) {
      return nest.for_each_position(span, false, [&](const Scope& position) {
        b.when(position.enabled(), [&] { slow(position); });
      });
    }
    if (has_row) return hashed();
    b.either(b.CreateIsNull(frame.piece_word(offsetof(HotPiece, window_bytes))), hashed,
             [&] { nest.for_each_hopefully(span, group, prefetcher, by_window, slow); });
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
