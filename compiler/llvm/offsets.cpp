#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {
namespace {

/// Passing so many costs about what a search does.
constexpr int kMostPassedSegments = 16;
/// Bytes. Short segments take their offsets faster than the hardware fetches them.
constexpr int kOffsetsAhead = 2048;

}  // namespace

Offsets::Offsets(Frame& frame, int node) : frame_(frame), b_(frame.b) {
  const Instruction& segment = frame.statement.nodes[node];
  const Instruction& first = frame.statement.nodes[segment.b];
  offsets_ = b_.at(frame.array(first.operand), frame.number(first.form.constant));
  size_ = frame.number(segment.bound);
  dtype_ = first.dtype;
}

Value* Offsets::address(Value* k) { return b_.at(offsets_, b_.CreateMul(k, b_.word(dtype_.size))); }

/// Frozen, because another thread may change it between two uses.
Value* Offsets::offset(Value* k) {
  const Place place{address(k), 1, dtype_};
  return b_.CreateFreeze(cast(b_, load(b_, place), dtype_, i64).real);
}

Value* Offsets::search(Value* position) {
  llvm::AllocaInst* low = b_.variable(b_.word(-1));
  llvm::AllocaInst* high = b_.variable(size_);
  b_.while_loop(
      [&] { return b_.CreateICmpSLT(b_.get(low), b_.get(high)); },
      [&] {
        Value* middle =
            b_.CreateAShr(b_.CreateAdd(b_.CreateAdd(b_.get(low), b_.get(high)), b_.word(1)), 1);
        Value* begun = b_.CreateICmpSLE(offset(middle), position);
        b_.set(low, b_.CreateSelect(begun, middle, b_.get(low)));
        b_.set(high, b_.CreateSelect(begun, b_.get(high), b_.CreateSub(middle, b_.word(1))));
      });
  return b_.get(low);
}

Value* Offsets::end_of(Value* k) {
  Value* stored = offset(b_.smaller(b_.CreateAdd(k, b_.word(1)), size_));
  return b_.CreateSelect(b_.CreateICmpSLT(k, size_), stored, b_.word(INT64_MAX));
}

Cell Offsets::cell_of(Value* k) {
  Value* inside = b_.CreateICmpULT(k, b_.spread(size_, Builder::lanes_of(k)));
  return {{b_.choose(inside, k, b_.word(0))}, inside};
}

Cell Offsets::follow(Value* positions) {
  // Positions in [begin, end) are known to be in segment `current`. At first there are none.
  llvm::AllocaInst* current = frame_.lasting(-1);
  llvm::AllocaInst* begin = frame_.lasting(INT64_MAX);
  llvm::AllocaInst* end = frame_.lasting(INT64_MIN);
  const auto find = [&](Value* position) {
    const auto move = [&] {
      // It is mostly the next segment, or comes after a few empty ones.
      llvm::AllocaInst* near =
          b_.variable(b_.smaller(b_.CreateAdd(b_.get(current), b_.word(1)), size_));
      Value* farthest = b_.smaller(b_.CreateAdd(b_.get(near), b_.word(kMostPassedSegments)), size_);
      b_.while_loop(
          [&] {
            return b_.CreateAnd(b_.CreateICmpSLE(end_of(b_.get(near)), position),
                                b_.CreateICmpSLT(b_.get(near), farthest));
          },
          [&] { b_.increase(near, b_.word(1)); });
      Value* next = b_.get(near);
      Value* follows = b_.CreateAnd(b_.CreateICmpSLE(offset(next), position),
                                    b_.CreateICmpSLT(position, end_of(next)));
      b_.either(
          follows, [&] { b_.set(current, next); }, [&] { b_.set(current, search(position)); });
      Value* k = b_.get(current);
      b_.set(begin, b_.CreateSelect(b_.CreateIsNeg(k), b_.word(INT64_MIN),
                                    offset(b_.larger(k, b_.word(0)))));
      b_.set(end, end_of(k));
    };
    b_.when(b_.CreateOr(b_.CreateICmpSLT(position, b_.get(begin)),
                        b_.CreateICmpSGE(position, b_.get(end))),
            move, Odds::Unlikely);
    return b_.get(current);
  };
  const int lanes = Builder::lanes_of(positions);
  if (lanes == 1) return cell_of(find(positions));
  Value* spilled = b_.local(b_.getInt64Ty(), lanes);
  b_.CreateAlignedStore(positions, spilled, llvm::Align(8));
  b_.loop(b_.word(0), b_.word(lanes), 1, [&](Value* lane) {
    b_.CreateStore(find(b_.load_word(spilled, lane)), b_.word_at(spilled, lane));
  });
  return cell_of(b_.CreateAlignedLoad(positions->getType(), spilled, llvm::Align(8)));
}

void Offsets::walk(Value* first, Value* last, llvm::function_ref<void(Cell, Value*, Value*)> body) {
  llvm::AllocaInst* next = b_.variable(first);
  llvm::AllocaInst* segment = b_.variable(search(first));
  b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(next), last); },
                [&] {
                  Value* k = b_.get(segment);
                  Value* begin = b_.get(next);
                  Value* end = b_.smaller(end_of(k), last);
                  b_.when(
                      b_.CreateICmpSLT(begin, end),
                      [&] {
                        body(cell_of(k), begin, end);
                        b_.set(next, end);
                      },
                      Odds::Likely);
                  b_.increase(segment, b_.word(1));
                });
}

void Offsets::for_each_segment(Value* first, Value* last, Value* extent,
                               llvm::function_ref<void(Value*, Value*, Value*)> body) {
  const auto count = [&](Value* truth) { return b_.CreateZExt(truth, b_.getInt64Ty()); };
  Value* before = search(b_.CreateSub(first, b_.word(1)));
  Value* over = b_.CreateOr(b_.CreateIsNeg(before), b_.CreateICmpSLE(end_of(before), first));
  segment_ = b_.variable(b_.smaller(b_.CreateAdd(before, count(over)), size_));
  next_ = b_.variable(b_.larger(first, offset(b_.get(segment_))));
  Value* limit = b_.CreateSelect(b_.CreateICmpEQ(last, extent), b_.word(INT64_MAX),
                                 b_.CreateSub(last, b_.word(1)));
  const auto more = [&] {
    return b_.CreateAnd(b_.CreateICmpSLT(b_.get(segment_), size_),
                        b_.CreateICmpSLE(b_.get(next_), limit));
  };
  b_.while_loop(more, [&] {
    Value* k = b_.get(segment_);
    Value* begin = b_.get(next_);
    b_.increase(segment_, b_.word(1));
    b_.set(next_, b_.larger(begin, offset(b_.get(segment_))));
    body(k, b_.smaller(begin, last), b_.smaller(b_.get(next_), last));
  });
}

Value* Offsets::sampled_sum(llvm::function_ref<Value*(Value*)> of_length) {
  Value* first = b_.CreateLShr(size_, 1);
  llvm::AllocaInst* sum = b_.variable(b_.word(0));
  b_.loop(first, b_.smaller(b_.CreateAdd(first, b_.word(kSampled)), size_), 1, [&](Value* k) {
    b_.increase(sum, of_length(b_.CreateSub(offset(b_.CreateAdd(k, b_.word(1))), offset(k))));
  });
  return b_.get(sum);
}

Value* Offsets::sampled_over(int most) {
  return sampled_sum([&](Value* length) {
    return b_.CreateZExt(b_.CreateICmpUGT(length, b_.word(most)), b_.getInt64Ty());
  });
}

/// The mean, and 3/2 of the mean distance from it.
Value* Offsets::usual_limit(int most) {
  const auto capped = [&](Value* length) {
    return b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, length, b_.word(std::int64_t{2} * most));
  };
  Value* mean = b_.CreateUDiv(sampled_sum(capped), b_.word(kSampled));
  Value* distances = sampled_sum([&](Value* length) {
    return b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, b_.CreateSub(capped(length), mean),
                                    b_.getFalse());
  });
  Value* limit = b_.CreateAdd(mean, b_.CreateUDiv(b_.CreateMul(distances, b_.word(3)),
                                                  b_.word(std::int64_t{2} * kSampled)));
  return b_.CreateSelect(b_.CreateICmpULE(limit, b_.word(most)), limit, b_.word(0));
}

void Offsets::pass_short_segments(Value* most, int together, Value* stop,
                                  llvm::function_ref<void(std::span<const Short>)> body) {
  llvm::BasicBlock* again = b_.new_block("again");
  llvm::BasicBlock* done = b_.new_block("done");
  b_.CreateBr(again);
  b_.SetInsertPoint(again);
  Value* k = b_.get(segment_);
  b_.jump_if(b_.CreateICmpSGT(k, b_.CreateSub(size_, b_.word(together))), done);
  Value* end = offset(b_.CreateAdd(k, b_.word(together)));
  // Unsigned, since offsets near the highest could go on with the lowest.
  b_.jump_if(b_.CreateICmpUGE(end, b_.larger(stop, b_.word(0))), done);
  if (together > 1) b_.prefetch(b_.at(address(k), b_.word(kOffsetsAhead)));
  std::vector<Short> segments;
  Value* first = b_.get(next_);
  for (int at = 1; at <= together; ++at) {
    Value* last = at == together ? end : offset(b_.CreateAdd(k, b_.word(at)));
    Value* count = b_.opaque(b_.CreateSub(last, first));  // Or LLVM would join the two branches.
    b_.jump_if(b_.CreateICmpUGT(count, most), done);
    segments.push_back({b_.CreateAdd(k, b_.word(at - 1)), std::exchange(first, last), count});
  }
  body(segments);
  b_.increase(segment_, b_.word(together));
  b_.set(next_, end);
  b_.CreateBr(again);
  b_.SetInsertPoint(done);
}

}  // namespace indexjit::cpu
