// Skips the updates of an extreme that can't change any total. Once every group has had a hundred
// or so values, few further ones beat even the weakest total, and vectors can find those.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// The positions that are listed together, those that make one word of bits, and one vector.
constexpr int kBlock = 512, kWord = 64, kLanes = 16;
/// A block with more passing values is faster without the sieve.
constexpr int kMostPassing = kBlock / 5;
/// Few words have more passing values.
constexpr int kListedAtOnce = 6;

/// Whether `x` can't replace `y`, or with `strictly` is the weaker. False for any NaN.
Value* yields(Nest& nest, Value* x, Value* y, bool strictly) {
  if (nest.statement.combine == Combine::Min) std::swap(x, y);
  const DType dtype = accumulator(nest.statement.destination.dtype);
  return nest.b.CreateIsNotNull(
      compute(nest.b, strictly ? Op::Less : Op::LessEqual, dtype, {x}, {y}).real);
}

/// A value up to this changes none of the totals. Those that are NaN don't count, since only
/// another NaN can change them.
Value* bar_of(Nest& nest, Value* totals, Value* count) {
  Builder& b = nest.b;
  const bool highest = nest.statement.combine == Combine::Max;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  const auto weaker = [&](Value* total, Value* other) {
    return b.CreateSelect(yields(nest, total, other, true), total, other);
  };
  llvm::AllocaInst* weakest =
      b.variable(b.spread(identity(b, highest ? Combine::Min : Combine::Max, dtype).real, kLanes));
  nest.sweep(b.word(0), count, {kLanes, 1}, [&](Value* at, int lanes) {
    const Place place{b.at(totals, b.CreateMul(at, b.word(dtype.size))), lanes, dtype};
    b.set(weakest, weaker(b.spread(load(b, place).real, kLanes), b.get(weakest)));
  });
  Value* bar = b.get(weakest);
  for (int half = kLanes / 2; half > 0; half /= 2)
    bar = weaker(b.some_lanes(bar, 0, half), b.some_lanes(bar, half, half));
  if (!is_real(dtype)) return bar;
  // One zero can replace the other, though they compare as equal.
  llvm::Type* type = bar->getType();
  Value* past_zero = llvm::ConstantFP::get(
      type, llvm::APFloat::getSmallestNormalized(type->getFltSemantics(), /*Negative=*/highest));
  return b.CreateSelect(b.CreateFCmpOEQ(bar, llvm::ConstantFP::getZero(type)), past_zero, bar);
}

/// Checks a word of positions, and gives a bit for each whose value passes the bar.
Value* passing(Nest& nest, const Span& span, Value* first, Value* bar) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  llvm::AllocaInst* bits = b.variable(b.word(0));
  b.loop(b.word(0), b.word(kWord), kLanes, [&](Value* lane) {
    Value* at = b.CreateNSWAdd(first, lane);
    Prefetcher(nest.frame, false, axis).streams(span.outer, at, kLanes);
    const Scope points = span.outer.bind(axis, at, kLanes);
    Value* values = b.CreateFreeze(b.spread(widened_value(nest, points).real, kLanes));
    Value* passes = b.both(b.CreateNot(yields(nest, values, bar, false)), points.enabled());
    b.set(bits, b.CreateOr(b.get(bits), b.CreateShl(b.mask_bits(passes), lane)));
  });
  return b.get(bits);
}

/// Lists a block's positions that pass, and returns how many. Each word writes a few entries
/// whether it has them or not, so that its branch is predictable.
Value* list_passing(Nest& nest, const Span& span, Value* block, Value* bar, Value* list) {
  Builder& b = nest.b;
  llvm::AllocaInst* count = b.variable(b.word(0));
  b.loop(block, b.CreateNSWAdd(block, b.word(kBlock)), kWord, [&](Value* first) {
    llvm::AllocaInst* bits = b.variable(passing(nest, span, first, bar));
    llvm::AllocaInst* entry = b.variable(b.get(count));
    b.increase(count, b.count_bits(b.get(bits)));
    const auto list_some = [&] {
      for (int each = 0; each < kListedAtOnce; ++each) {
        Value* lowest = b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b.get(bits), b.getFalse());
        b.CreateStore(b.CreateAdd(first, lowest), b.word_at(list, b.get(entry)));
        b.set(bits, b.CreateAnd(b.get(bits), b.CreateSub(b.get(bits), b.word(1))));
        b.increase(entry, b.word(1));
      }
      return b.CreateIsNotNull(b.get(bits));
    };
    b.while_loop(list_some, [] {});
  });
  return b.get(count);
}

}  // namespace

Value* sieve(Nest& nest, Body body) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  if (!can_be_sieved(nest.statement) || nest.program.has_row ||
      !suits_vectors(nest, std::vector<bool>(nest.statement.nodes.size(), true)))
    return nullptr;
  llvm::AllocaInst* next = b.variable(frame.piece_word(offsetof(Piece, begin)));
  b.when(b.CreateIsNotNull(frame.piece_word(offsetof(SumPiece, sieves))), [&] {
    const Scope outer = Scope(frame).bind_none();
    const Span span{outer, b.get(next), frame.piece_word(offsetof(Piece, end)), b.word(0)};
    Value* count = b.CreateUDiv(frame.job_word(offsetof(Job, facts.span)),
                                b.word(nest.statement.destination.dtype.size));
    Value* bar = bar_of(nest, frame.piece_pointer(offsetof(SumPiece, totals)), count);
    Value* list = b.local(b.getInt64Ty(), kBlock + kListedAtOnce);
    llvm::BasicBlock* given_up = b.new_block("given_up");
    b.loop(span.first, b.CreateSub(span.last, b.word(kBlock - 1)), kBlock, [&](Value* first) {
      Value* passed = list_passing(nest, span, first, bar, list);
      b.jump_if(b.CreateICmpSGT(passed, b.word(kMostPassing)), given_up);
      b.loop(b.word(0), passed, 1, [&](Value* at) {
        body(span.outer.bind(nest.program.position_axis(), b.load_word(list, at)));
      });
      b.increase(next, b.word(kBlock));
    });
    b.CreateBr(given_up);
    b.SetInsertPoint(given_up);
  });
  return b.get(next);
}

}  // namespace indexjit::cpu
