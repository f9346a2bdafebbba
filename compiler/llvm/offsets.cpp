#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {

Offsets::Offsets(Frame& frame, int node) : frame_(frame), b_(frame.b) {
  const Instruction& segment = frame.statement.nodes[node];
  const Instruction& first = frame.statement.nodes[segment.b];
  offsets_ = b_.at(frame.array(first.operand), frame.number(first.form.constant));
  size_ = frame.number(segment.bound);
}

Value* Offsets::search(Value* position) {
  llvm::AllocaInst* low = b_.variable(b_.word(-1));
  llvm::AllocaInst* high = b_.variable(size_);
  b_.while_loop(
      [&] { return b_.CreateICmpSLT(b_.get(low), b_.get(high)); },
      [&] {
        Value* middle =
            b_.CreateAShr(b_.CreateAdd(b_.CreateAdd(b_.get(low), b_.get(high)), b_.word(1)), 1);
        Value* begun = b_.CreateICmpSLE(b_.load_word(offsets_, middle), position);
        b_.set(low, b_.CreateSelect(begun, middle, b_.get(low)));
        b_.set(high, b_.CreateSelect(begun, b_.get(high), b_.CreateSub(middle, b_.word(1))));
      });
  return b_.get(low);
}

Value* Offsets::end_of(Value* k) {
  Value* stored = b_.load_word(offsets_, b_.smaller(b_.CreateAdd(k, b_.word(1)), size_));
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
      Value* next = b_.smaller(b_.CreateAdd(b_.get(current), b_.word(1)), size_);
      Value* follows = b_.CreateAnd(b_.CreateICmpSLE(b_.load_word(offsets_, next), position),
                                    b_.CreateICmpSLT(position, end_of(next)));
      b_.either(
          follows, [&] { b_.set(current, next); }, [&] { b_.set(current, search(position)); });
      Value* k = b_.get(current);
      b_.set(begin, b_.CreateSelect(b_.CreateIsNeg(k), b_.word(INT64_MIN),
                                    b_.load_word(offsets_, b_.larger(k, b_.word(0)))));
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

void Offsets::walk(Value* first, Value* last, bool members_only,
                   llvm::function_ref<void(Cell, Value*, Value*)> body) {
  if (members_only) {
    first = b_.larger(first, b_.load_word(offsets_, b_.word(0)));
    last = b_.smaller(last, b_.load_word(offsets_, size_));
  }
  llvm::AllocaInst* next = b_.variable(first);
  llvm::AllocaInst* segment = b_.variable(b_.larger(search(first), b_.word(members_only ? 0 : -1)));
  const auto more = [&] {
    return b_.both(b_.CreateICmpSLT(b_.get(next), last),
                   members_only ? b_.CreateICmpSLT(b_.get(segment), size_) : nullptr);
  };
  b_.while_loop(more, [&] {
    Value* k = b_.get(segment);
    Value* begin = b_.get(next);
    Value* end = b_.smaller(
        members_only ? b_.load_word(offsets_, b_.CreateAdd(k, b_.word(1))) : end_of(k), last);
    b_.when(
        b_.CreateICmpSLT(begin, end),
        [&] {
          body(members_only ? Cell{{k}} : cell_of(k), begin, end);
          b_.set(next, end);
        },
        Odds::Likely);
    b_.increase(segment, b_.word(1));
  });
}

}  // namespace indexjit::cpu
