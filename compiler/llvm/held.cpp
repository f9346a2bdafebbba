// The part for rows whose keys come in runs. It holds a run's totals in registers, and combines the
// run's rows into them in their order. So the bits are those of the direct part, or for totals in a
// log those of the hot one. Halves have their totals only there.
#include "compiler/llvm/members.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// The ends of runs are found for so many positions at once, as the bits of a word.
constexpr int kPositionsPerWord = 64;
/// Their keys are listed further in advance, since a load can't take parts of two recent stores.
constexpr int kListedKeys = 8 * kPositionsPerWord;
constexpr int kComparedKeys = 8;

/// What is left to work out at a position that has a key: the value, and the other checks.
std::vector<bool> nodes_beside_key(const Nest& nest) {
  const auto& nodes = nest.statement.nodes;
  std::vector<bool> wanted(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id)
    wanted[id] = nodes[id].can_fail() && !nest.key_nodes[id];
  wanted[nest.statement.value] = true;
  return with_inputs(nodes, std::move(wanted));
}

/// A bit for each of the next keys that differs from the one after it.
Value* changes(Builder& b, Value* keys) {
  const auto keys_from = [&](int first) {
    return b.CreateAlignedLoad(Builder::widened(b.getInt64Ty(), kComparedKeys),
                               b.word_at(keys, b.word(first)), llvm::Align(8));
  };
  Value* bits = b.word(0);
  for (int first = 0; first < kPositionsPerWord; first += kComparedKeys) {
    Value* differ = b.CreateFreeze(b.CreateICmpNE(keys_from(first), keys_from(first + 1)));
    bits = b.CreateOr(bits, b.CreateShl(b.mask_bits(differ), first));
  }
  return bits;
}

/// Calls `body` for each run of the `count` keys. The memory behind them must last to the end of a
/// word, and for one more key.
void for_each_run(Builder& b, Value* keys, Value* count,
                  llvm::function_ref<void(Value* first, Value* last)> body) {
  llvm::AllocaInst* first = b.variable(b.word(0));
  b.loop(b.word(0), count, kPositionsPerWord, [&](Value* word) {
    Value* ends = changes(b, b.word_at(keys, word));
    Value* final = b.CreateSub(b.CreateSub(count, word), b.word(1));
    Value* final_bit = b.CreateShl(b.word(1), b.CreateAnd(final, kPositionsPerWord - 1));
    Value* cut = b.CreateOr(b.CreateAnd(ends, b.CreateSub(final_bit, b.word(1))), final_bit);
    ends = b.CreateSelect(b.CreateICmpSLT(final, b.word(kPositionsPerWord)), cut, ends);
    b.for_each_bit(ends, [&](Value* bit) {
      Value* last = b.CreateAdd(b.CreateAdd(word, bit), b.word(1));
      body(b.get(first), last);
      b.set(first, last);
    });
  });
}

/// `kNoKey` is in no range.
Value* is_own(Frame& frame, Value* key) {
  Builder& b = frame.b;
  return b.CreateAnd(b.CreateICmpSGE(key, frame.piece_word(offsetof(Piece, low))),
                     b.CreateICmpSLT(key, frame.piece_word(offsetof(Piece, high))));
}

/// A piece that has `keys` is a `HotPiece`, whose log stands in for the destination.
Value* row_for(Frame& frame, Value* destination, Value* key) {
  Builder& b = frame.b;
  llvm::AllocaInst* row = b.variable(b.at(destination, key));
  b.when(b.CreateIsNotNull(frame.piece_pointer(offsetof(Piece, keys))),
         [&] { b.set(row, ask_for_totals(frame, key)); });
  return b.get(row);
}

}  // namespace

Value* emit_held(Nest& nest) {
  Builder& b = nest.b;
  Value* keys = b.local(b.getInt64Ty(), kListedKeys + 1);
  Value* destination = nest.frame.array(nest.statement.destination.operand);
  const std::vector<bool> beside_key = nodes_beside_key(nest);
  nest.for_each_stretch(Scope(nest.frame), [&](const Span& stretch) {
    Prefetcher prefetcher(nest.frame, true, nest.program.position_axis());
    prefetcher.later_spans(stretch.outer);
    Value* ahead = prefetcher.lookahead();
    Members members(nest, stretch, stretch.last);
    const Scope outer = stretch.outer.only(beside_key);
    b.loop(stretch.first, stretch.last, kListedKeys, [&](Value* from) {
      Value* count = b.smaller(b.CreateSub(stretch.last, from), b.word(kListedKeys));
      list_keys(nest, {stretch.outer, from, b.CreateAdd(from, count), stretch.origin}, keys);
      for_each_run(b, keys, count, [&](Value* first, Value* last) {
        Value* key = b.load_word(keys, first);
        Value* later = b.smaller(b.CreateAdd(last, ahead), count);
        Value* later_row = b.at(destination, b.load_word(keys, b.CreateSub(later, b.word(1))));
        b.when(is_own(nest.frame, key), [&] {
          members.reduce_rows(
              {outer, b.CreateAdd(from, first), b.CreateAdd(from, last), stretch.origin},
              {.row = row_for(nest.frame, destination, key), .later_row = later_row});
        });
      });
    });
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
