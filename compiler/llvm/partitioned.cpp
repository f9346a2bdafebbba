// The parts that deal updates to buckets, and that apply a bucket's updates.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
constexpr int kUnroll = 4;
/// Updates that pass while one line of the destination arrives.
constexpr int kEntriesAhead = 32;

std::int64_t row_width(const Nest& nest) {
  return nest.program.has_row ? nest.statement.extents.back().value : 1;
}

std::int64_t dealt_bytes(const Nest& nest) {
  return entry_bytes(row_width(nest) * nest.statement.destination.dtype.size);
}

/// The items from `column` on, in an entry or in a slot of totals. Null stands for 0.
Place after_key(Builder& b, Value* entry, Value* column, int lanes, DType dtype) {
  Value* first = b.at(entry, b.word(kEntryKeyBytes));
  return {column == nullptr ? first : b.at(first, b.CreateMul(column, b.word(dtype.size))), lanes,
          dtype};
}

/// Keeps a float32 total for each key in a hash table, and stores each total as it grows. Only the
/// last store counts, so the sum is rounded once.
void add_halves(Nest& nest, Value* entry, Value* key, Value* row) {
  Builder& b = nest.b;
  const DType dtype = nest.statement.destination.dtype;
  Value* table = nest.frame.piece_pointer(offsetof(ApplyPiece, totals));
  Value* shift = b.CreateSub(b.word(64), nest.frame.piece_word(offsetof(ApplyPiece, slot_bits)));
  Value* last_slot = b.CreateLShr(b.word(-1), shift);
  Value* hashed = b.CreateMul(b.CreateZExt(key, b.getInt64Ty()),
                              nest.frame.piece_word(offsetof(ApplyPiece, multiplier)));
  llvm::AllocaInst* number = b.variable(b.CreateLShr(hashed, shift));
  const std::int64_t slot_bytes = kEntryKeyBytes + row_width(nest) * f32.size;
  const auto slot = [&] { return b.at(table, b.CreateMul(b.get(number), b.word(slot_bytes))); };
  const auto holder = [&] { return b.CreateLoad(b.getInt32Ty(), slot()); };
  static_assert(kNoEntryKey == ~0U);
  b.while_loop(
      [&] {  // One branch, since whether the key is new can't be predicted.
        return b.CreateIsNotNull(b.CreateBinaryIntrinsic(
            llvm::Intrinsic::umin, b.CreateXor(holder(), key), b.CreateNot(holder())));
      },
      [&] { b.set(number, b.CreateAnd(b.CreateAdd(b.get(number), b.word(1)), last_slot)); });
  Value* found = slot();
  Value* is_new = b.CreateAShr(holder(), 31);
  b.CreateStore(key, found);
  nest.for_each_row_chunk([&](Value* column, int lanes, Value* /*active*/) {
    const Place place = place_in_row(nest, row, column, lanes);
    const Place kept = after_key(b, found, column, lanes, f32);
    // A new slot is all ones, so this picks the destination's value for it without a branch.
    Value* first = cast(b, load(b, place), dtype, f32).real;
    llvm::Type* words = Builder::widened(b.getInt32Ty(), lanes);
    Value* bits = b.CreateAnd(
        b.CreateBitCast(load(b, kept).real, words),
        b.CreateOr(b.CreateBitCast(first, words), b.spread(b.CreateNot(is_new), lanes)));
    const Number value =
        cast(b, load(b, after_key(b, entry, column, lanes, native(dtype))), dtype, f32);
    const Number total =
        combine(b, nest.statement.combine, f32, {b.CreateBitCast(bits, first->getType())}, value);
    store(b, kept, total);
    store(b, place, cast(b, total, f32, dtype));
  });
}

}  // namespace

Value* emit_deal(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const DType dtype = native(nest.statement.destination.dtype);
  Value* shift = frame.piece_word(offsetof(DealPiece, shift));
  Value* within_bucket = b.CreateSub(b.CreateShl(b.word(1), shift), b.word(1));
  const auto cursor = [&](std::size_t array, Value* key) {
    return b.word_at(b.at(frame.piece, b.word(static_cast<std::int64_t>(array))),
                     b.CreateLShr(key, shift));
  };
  const auto next_entry = [&](Value* key) {
    return b.CreateLoad(b.getPtrTy(), cursor(offsetof(DealPiece, next), key));
  };
  const auto page_is_full = [&](Value* key) {
    return b.CreateICmpEQ(next_entry(key),
                          b.CreateLoad(b.getPtrTy(), cursor(offsetof(DealPiece, end), key)));
  };
  const auto key_of = [&](const Scope& position) {
    return position.key_from(frame.piece_word(offsetof(Piece, low)));
  };
  const auto deal = [&](const Scope& position, Value* key) {
    Value* entry = next_entry(key);
    b.CreateStore(b.at(entry, b.word(dealt_bytes(nest))), cursor(offsetof(DealPiece, next), key));
    b.CreateAlignedStore(b.CreateTrunc(b.CreateAnd(key, within_bucket), b.getInt32Ty()), entry,
                         kAnyAddress);
    nest.for_each_in_row(position, [&](const Scope& point) {
      Value* column = nest.program.has_row ? point.coordinate(nest.program.row_axis()) : nullptr;
      store(b, after_key(b, entry, column, point.lanes(), dtype), point.value());
    });
    b.prefetch(b.at(entry, b.word(kPageBytesAhead)));
  };
  const auto fast = [&](const Scope& position, int /*place*/, llvm::BasicBlock* otherwise) {
    Value* key = key_of(position);
    b.jump_if(page_is_full(key), otherwise);
    deal(position, key);
  };
  const auto slow = [&](const Scope& position) {
    Value* key = key_of(position);
    b.when(page_is_full(key), [&] {
      auto* type = llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty()}, false);
      b.CreateCall(type, frame.piece_pointer(offsetof(DealPiece, turn_page)),
                   {frame.piece, b.CreateLShr(key, shift)});
    });
    deal(position, key);
  };
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    nest.for_each_hopefully(span, nest.unroll(), fast, slow);
  });
  return b.word(0);
}

Value* emit_apply(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Combine how = nest.statement.combine;
  const DType dtype = nest.statement.destination.dtype;
  const bool of_halves = rounds_once(how, dtype);
  Value* count = frame.piece_word(offsetof(Piece, end));
  Value* entries = frame.piece_pointer(offsetof(ApplyPiece, entries));
  Value* following = frame.piece_pointer(offsetof(ApplyPiece, following));
  const auto entry_at = [&](Value* page, Value* index) {
    return b.at(page, b.CreateMul(index, b.word(dealt_bytes(nest))));
  };
  // The group some way ahead, which may be on the following page; or failing that, this one.
  const auto later_group = [&](Value* index, int group) {
    Value* later = b.CreateAdd(index, b.smaller(count, b.word(kEntriesAhead)));
    Value* last =
        b.CreateSub(frame.piece_word(offsetof(ApplyPiece, following_count)), b.word(group));
    Value* overleaf = b.smaller(b.larger(b.CreateSub(later, count), b.word(0)), last);
    return b.CreateSelect(b.CreateICmpSLE(later, b.CreateSub(count, b.word(group))),
                          entry_at(entries, later),
                          b.CreateSelect(b.CreateIsNeg(last), entry_at(entries, index),
                                         entry_at(following, overleaf)));
  };
  const auto key_of = [&](Value* entry) { return b.CreateLoad(b.getInt32Ty(), entry); };
  const auto row_of = [&](Value* key) {
    return b.at(frame.piece_pointer(offsetof(ApplyPiece, destination)),
                b.CreateZExt(key, b.getInt64Ty()));
  };
  const bool far = nest.program.fetches.back().type != Fetch::Type::Demand;
  nest.sweep(b.word(0), count, {of_halves ? 1 : kUnroll, 1}, [&](Value* index, int group) {
    Value* later = later_group(index, group);
    for (std::int64_t byte = 0; byte < group * dealt_bytes(nest); byte += kCacheLine)
      b.prefetch(b.at(entry_at(following, index), b.word(byte)));
    for (int step = 0; step < group; ++step) {
      if (far) b.prefetch(row_of(key_of(entry_at(later, b.word(step)))));
      Value* entry = entry_at(entry_at(entries, index), b.word(step));
      Value* key = key_of(entry);
      if (of_halves) {
        add_halves(nest, entry, key, row_of(key));
        continue;
      }
      nest.for_each_row_chunk([&](Value* column, int lanes, Value* /*active*/) {
        update(b, how, place_in_row(nest, row_of(key), column, lanes),
               load(b, after_key(b, entry, column, lanes, native(dtype))));
      });
    }
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
