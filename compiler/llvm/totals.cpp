#include "compiler/llvm/totals.h"

#include <llvm/Analysis/VectorUtils.h>

#include <bit>

#include "compiler/llvm/hopeful_extreme.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

Totals::Totals(Nest& nest)
    : frame_(nest.frame),
      b_(nest.b),
      how_(nest.statement.combine),
      start_(nest.statement.start),
      dtype_(accumulator(nest.statement.destination.dtype)) {}

Value* Totals::nothing(int lanes) { return b_.spread(identity(b_, how_, dtype_).real, lanes); }

Value* Totals::start() {
  return start_ == Start::Zero ? llvm::Constant::getNullValue(part_type(b_, dtype_)) : nothing();
}

Value* Totals::terms(const Scope& points) {
  const Number value = cast(b_, points.value(), frame_.statement.destination.dtype, dtype_);
  return b_.spread(blend(b_, points.enabled(), value, {nothing()}).real, points.lanes());
}

Value* Totals::combined(Value* total, Value* more) {
  return total == nothing(Builder::lanes_of(total))
             ? more
             : combine(b_, how_, dtype_, {total}, {more}).real;
}

void Totals::reduce_into(llvm::ArrayRef<llvm::AllocaInst*> totals, Block start,
                         llvm::function_ref<void(Join)> take_terms) {
  start();
  const auto exactly = [&] {
    take_terms([&](Value* total, Value* terms) { return combined(total, terms); });
  };
  if (!row_of(how_).compares || !is_real(dtype_) || is_long(frame_.statement)) return exactly();
  const auto all = [&] {
    std::vector<Value*> values;
    values.reserve(totals.size());
    for (llvm::AllocaInst* total : totals) values.push_back(b_.get(total));
    return values;
  };
  HopefulExtreme extreme(b_, how_, all());
  take_terms([&](Value* total, Value* terms) { return extreme.combined(total, terms); });
  const auto again = [&] {
    start();
    exactly();
  };
  b_.when(extreme.is_in_doubt(all()), again, Odds::Unlikely);
}

Value* Totals::of_empty() {
  return from_words(b_, frame_.number(frame_.statement.empty_bits), b_.word(0), dtype_).real;
}

Value* Totals::finished(Value* total, Value* length) {
  const Finish finish = frame_.statement.finish;
  if (finish == Finish::None) return total;
  if (finish == Finish::Average) total = divided(total, length);
  Value* is_empty = b_.CreateIsNull(length);
  return Builder::lanes_of(length) > 1 ? b_.choose(is_empty, of_empty(), total)
                                       : b_.without_branch(is_empty, of_empty(), total);
}

Value* Totals::divided(Value* totals, Value* length) {
  const DType from = Builder::lanes_of(length) > 1 ? i32 : i64;
  return compute(b_, Op::Divide, dtype_, {totals}, cast(b_, {length}, from, dtype_)).real;
}

/// Compared in lanes as wide as the terms, so that the truths need no widening.
Value* Totals::first_lanes(Value* count) {
  const unsigned bits = dtype_.size * 8;
  Value* few = b_.CreateTrunc(b_.smaller(count, b_.word(kRunLanes)), b_.getIntNTy(bits));
  return b_.CreateICmpSLT(b_.iota(kRunLanes, bits), b_.spread(few, kRunLanes));
}

Value* Totals::lanes_of_terms(const Scope& outer, int axis, Value* at) {
  Value* room = b_.CreateSub(frame_.extent(axis), at);
  llvm::AllocaInst* lanes = b_.variable(nothing(kRunLanes));
  const auto take = [&](Value* active) {
    b_.set(lanes, terms(outer.bind(axis, at, kRunLanes, active)));
  };
  b_.either(
      b_.CreateICmpSGE(room, b_.word(kRunLanes)), [&] { take(nullptr); },
      [&] { take(first_lanes(room)); }, Odds::Likely);
  return b_.get(lanes);
}

/// A short segment takes no branch that depends on its length, which no CPU could predict.
Value* Totals::in_lanes(Value* first, Value* last, llvm::function_ref<Value*(Value*)> terms_at) {
  llvm::AllocaInst* next = b_.variable(first);
  llvm::AllocaInst* earlier = b_.variable(nothing(kRunLanes));
  llvm::BasicBlock* take = b_.new_block("take");
  llvm::BasicBlock* more = b_.new_block("more");
  llvm::BasicBlock* done = b_.new_block("done");
  b_.CreateBr(take);

  b_.SetInsertPoint(take);
  Value* at = b_.get(next);
  Value* terms = terms_at(at);
  Value* left = b_.CreateSub(last, at);
  b_.CreateCondBr(b_.CreateICmpSGT(left, b_.word(kRunLanes)), more, done);

  b_.SetInsertPoint(more);
  b_.set(earlier, combined(b_.get(earlier), terms));
  b_.increase(next, b_.word(kRunLanes));
  b_.CreateBr(take);

  b_.SetInsertPoint(done);
  llvm::AllocaInst* lanes =
      b_.variable(b_.CreateSelect(first_lanes(left), terms, nothing(kRunLanes)));
  b_.when(b_.CreateICmpNE(at, first),
          [&] { b_.set(lanes, combined(b_.get(earlier), b_.get(lanes))); });
  return across(b_.get(lanes));
}

Value* Totals::in_lanes(Value* terms) {
  const int count = Builder::lanes_of(terms);
  if (count == 1) return terms;
  // Lanes that would only ever hold the identity are left out.
  const int lanes = std::min(static_cast<int>(std::bit_ceil<unsigned>(count)), kRunLanes);
  Value* sums = nothing(lanes);
  for (int first = 0; first < count; first += lanes) {
    llvm::SmallVector<int, kRunLanes> picks;
    for (int lane = first; lane < first + lanes; ++lane) picks.push_back(std::min(lane, count));
    sums = combined(sums, b_.CreateShuffleVector(terms, nothing(count), picks));
  }
  return across(sums);
}

/// The mask comes from a table, which takes one load for each register.
Value* Totals::only_first(Value* count, Value* terms, Value* initial) {
  const int lanes = Builder::lanes_of(terms);
  constexpr int kMostBytes = kRunLanes * 8;
  std::vector<std::uint8_t> ones_then_zeros(2 * kMostBytes);
  std::fill_n(ones_then_zeros.begin(), kMostBytes, 0xff);
  Value* start = b_.CreateSub(b_.word(kMostBytes), b_.CreateMul(count, b_.word(dtype_.size)));
  llvm::Type* words = Builder::widened(b_.getIntNTy(dtype_.size * 8), lanes);
  Value* mask = b_.CreateAlignedLoad(
      words, b_.at(b_.constant_table("first_lanes", ones_then_zeros), start), llvm::Align(1));
  // A sum that starts at +0 can't tell that from the identity, -0.
  Value* other = how_ == Combine::Add ? b_.spread(initial, lanes) : nothing(lanes);
  Value* kept = b_.CreateOr(b_.CreateAnd(b_.CreateBitCast(terms, words), mask),
                            b_.CreateAnd(b_.CreateBitCast(other, words), b_.CreateNot(mask)));
  return b_.CreateBitCast(kept, terms->getType());
}

Value* Totals::of_each(llvm::ArrayRef<Value*> vectors, Value* initial) {
  const auto count = static_cast<int>(vectors.size());
  if (count == 1) return combined(initial, across(vectors[0]));
  Value* all = llvm::concatenateVectors(b_, vectors);
  for (int half = Builder::lanes_of(vectors[0]) / 2; half > 0; half /= 2) {
    const auto halves = [&](int first) {
      llvm::SmallVector<int, kRunLanes> picks;
      for (int lane = 0; lane < count * half; ++lane)
        picks.push_back(lane / half * 2 * half + first + lane % half);
      return b_.CreateShuffleVector(all, picks);
    };
    Value* lower = halves(0);
    all = combine(b_, how_, dtype_, {lower}, {halves(half)}).real;
  }
  return combined(b_.spread(initial, count), all);
}

/// Floats without a NaN are compared as integers, which ranks their zeros too.
Value* Totals::across(Value* lanes) {
  if (!row_of(how_).compares || !is_real(dtype_)) return reduce_lanes(b_, how_, dtype_, lanes);
  const unsigned bits = dtype_.size * 8;
  const auto flipped = [&](Value* word) {
    return b_.CreateXor(word, b_.CreateLShr(b_.CreateAShr(word, bits - 1), 1));
  };
  Value* ranks =
      flipped(b_.CreateBitCast(lanes, lanes->getType()->getWithNewType(b_.getIntNTy(bits))));
  Value* best = how_ == Combine::Max ? b_.CreateIntMaxReduce(ranks, true)
                                     : b_.CreateIntMinReduce(ranks, true);
  llvm::AllocaInst* result = b_.variable(b_.CreateBitCast(flipped(best), part_type(b_, dtype_)));
  const int half = Builder::lanes_of(lanes) / 2;
  b_.when(
      b_.any(b_.CreateFCmpUNO(b_.some_lanes(lanes, 0, half), b_.some_lanes(lanes, half, half))),
      [&] { b_.set(result, reduce_lanes(b_, how_, dtype_, lanes)); }, Odds::Unlikely);
  return b_.get(result);
}

}  // namespace indexjit::cpu
