#include "compiler/llvm/buckets.h"

#include <cstddef>

#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

void deal_entries(Nest& nest, std::int64_t bytes, Prefetcher& prefetcher,
                  llvm::function_ref<void(const Scope&, Value*, Value*)> fill) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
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
    b.CreateStore(b.at(entry, b.word(bytes)), cursor(offsetof(DealPiece, next), key));
    fill(position, entry, b.CreateTrunc(b.CreateAnd(key, within_bucket), b.getInt32Ty()));
    b.prefetch(b.at(entry, b.word(kPageBytesAhead)));
  };
  const auto make_room = [&](Value* key) {
    const auto turn_page = [&] {
      auto* type = llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty()}, false);
      b.CreateCall(type, frame.piece_pointer(offsetof(DealPiece, turn_page)),
                   {frame.piece, b.CreateLShr(key, shift)});
    };
    b.when(page_is_full(key), turn_page, Odds::Unlikely);
  };
  const auto deal_anywhere = [&](const Scope& entry) {
    Value* key = key_of(entry);
    make_room(key);
    deal(entry, key);
  };
  if (lists_twins(nest)) return for_each_listed_twin(nest, false, deal_anywhere);
  const auto slow = [&](const Scope& position) { position.for_each_twin(deal_anywhere); };
  const auto fast = [&](const Scope& position, int /*place*/, llvm::BasicBlock* otherwise) {
    // Once one twin has been dealt, its position can't start over.
    if (nest.program.has_twins()) return slow(position);
    Value* key = key_of(position);
    b.jump_if(page_is_full(key), otherwise);
    deal(position, key);
  };
  for_each_span_with_maths(nest, [&](const Span& span) {
    nest.for_each_hopefully(span, nest.unroll(), prefetcher, fast, slow);
  });
}

Page::Page(Frame& frame, std::int64_t entry_bytes)
    : count(frame.piece_word(offsetof(Piece, end))),
      frame_(frame),
      b_(frame.b),
      entry_bytes_(entry_bytes),
      entries_(frame.piece_pointer(offsetof(ApplyPiece, entries))),
      following_(frame.piece_pointer(offsetof(ApplyPiece, following))) {}

Value* Page::after(Value* entry, Value* steps) {
  return b_.at(entry, b_.CreateMul(steps, b_.word(entry_bytes_)));
}

Value* Page::later(Value* index, int group, Value* ahead) {
  Value* at = b_.CreateAdd(index, b_.smaller(count, ahead));
  Value* last =
      b_.CreateSub(frame_.piece_word(offsetof(ApplyPiece, following_count)), b_.word(group));
  Value* overleaf = b_.smaller(b_.larger(b_.CreateSub(at, count), b_.word(0)), last);
  return b_.CreateSelect(
      b_.CreateICmpSLE(at, b_.CreateSub(count, b_.word(group))), entry(at),
      b_.CreateSelect(b_.CreateIsNeg(last), entry(index), after(following_, overleaf)));
}

void Page::prefetch_following(Value* index, int group) {
  for (std::int64_t byte = 0; byte < group * entry_bytes_; byte += kCacheLine)
    b_.prefetch(b_.at(after(following_, index), b_.word(byte)));
}

Value* Page::row(Value* entry) {
  return b_.at(frame_.piece_pointer(offsetof(ApplyPiece, destination)),
               b_.CreateZExt(key(entry), b_.getInt64Ty()));
}

}  // namespace indexjit::cpu
