// Reads and writes through indices that rise by one along the innermost axis. If the first and the
// last are in bounds then all are, and the elements are neighbours.
#include "compiler/passes/ramps.h"

#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

int innermost(const Nest& nest) { return nest.statement.rank() - 1; }

class Ramps {
 public:
  Ramps(Nest& nest, const Span& span)
      : nest_(nest),
        b_(nest.b),
        span_(span),
        axis_(innermost(nest)),
        rises_(rising_nodes(nest.statement.nodes, nest.frame.axes, axis_)),
        computed_(computed_nodes(nest.statement)),
        along_(span.outer.only(computed_)) {}

  /// Goes on only if both ends are plainly in bounds.
  void check_ends(llvm::BasicBlock* otherwise) {
    const auto& s = nest_.statement;
    const Scope start = checked(span_.first, otherwise);
    std::ignore = checked(b_.CreateSub(span_.last, b_.word(1)), otherwise);
    for (int id = 0; id < std::ssize(s.nodes); ++id) {
      if (rises_[id] && start.cell(id).valid != nullptr)
        b_.jump_if(b_.CreateNot(start.cell(id).valid), otherwise);
      follow(start, s.nodes[id].form);
    }
    follow(start, s.destination.form);
  }

  void write_all() {
    const int lanes =
        std::max(kRunLanes, static_cast<int>(kCacheLine / nest_.statement.destination.dtype.size));
    const auto write = [&](Value* at, int count) { write_from(at, count); };
    if (!nest_.program.rewritable)
      return nest_.sweep(span_.first, span_.last, {lanes, 4, 1}, write);
    // The last vector goes over some elements again, which is faster than a loop for the rest.
    Value* stop = b_.CreateSub(span_.last, b_.word(lanes));
    const auto in_vectors = [&] {
      b_.loop(span_.first, stop, lanes, [&](Value* at) { write(at, lanes); });
      write(stop, lanes);
    };
    llvm::BasicBlock* done = b_.new_block("done");
    if (span_.reach != nullptr) write_to_reach(lanes, done);
    b_.either(b_.CreateICmpSGE(stop, span_.first), in_vectors, [&] { write_short(lanes); });
    b_.CreateBr(done);
    b_.SetInsertPoint(done);
  }

 private:
  Scope checked(Value* at, llvm::BasicBlock* otherwise) {
    return span_.outer.only(rises_).bind_plain(axis_, at, otherwise);
  }

  void follow(const Scope& start, const Address& form) {
    for (const auto& [ramp, step] : moving_terms(form, nest_.frame.axes, axis_)) {
      Value* lead = b_.CreateSub(start.cell(ramp).number.real, span_.first);
      along_ = along_.shifted(form, b_.CreateMul(lead, b_.word(step.value)), step);
    }
  }

  void write_from(Value* at, int lanes) { write_point(nest_, along_.bind(axis_, at, lanes)); }

  /// Goes to `done`, unless there is no room or the ramps would leave their bounds.
  void write_to_reach(int lanes, llvm::BasicBlock* done) {
    llvm::BasicBlock* unfit = b_.new_block("unfit");
    b_.jump_if(b_.CreateIsNull(span_.reach), unfit);
    Value* count = b_.larger(b_.CreateSub(span_.last, span_.first), span_.reach);
    Value* end =
        b_.CreateAdd(span_.first, b_.CreateAnd(b_.CreateAdd(count, b_.word(lanes - 1)), -lanes));
    b_.jump_if(b_.CreateICmpSGT(end, span_.room), unfit);
    std::ignore = checked(b_.CreateSub(end, b_.word(1)), unfit);
    b_.loop(span_.first, end, lanes, [&](Value* at) { write_from(at, lanes); });
    b_.CreateBr(done);
    b_.SetInsertPoint(unfit);
  }

  /// One vector does for a short segment, if the ramps stay in bounds as far as it overshoots.
  void write_short(int lanes) {
    llvm::BasicBlock* done = b_.new_block("done");
    for (const int width : {kRunLanes / 2, lanes}) {
      if (span_.room == nullptr || !nest_.may_overshoot()) break;
      llvm::BasicBlock* unfit = b_.new_block("unfit");
      Value* end = b_.CreateAdd(span_.first, b_.word(width));
      if (width < lanes) b_.jump_if(b_.CreateICmpSLT(end, span_.last), unfit);
      b_.jump_if(b_.CreateICmpSGT(end, span_.room), unfit);
      std::ignore = checked(b_.CreateSub(end, b_.word(1)), unfit);
      write_from(span_.first, width);
      b_.CreateBr(done);
      b_.SetInsertPoint(unfit);
    }
    nest_.sweep(span_.first, span_.last, {4, 1},
                [&](Value* at, int count) { write_from(at, count); });
    b_.CreateBr(done);
    b_.SetInsertPoint(done);
  }

  Nest& nest_;
  Builder& b_;
  const Span& span_;
  int axis_;
  std::vector<bool> rises_, computed_;
  Scope along_;
};

void prefetch_later_pass(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  Prefetcher prefetcher(nest.frame, nest.program.stretches, innermost(nest));
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  Value* final = b.CreateSub(span.last, b.word(1));
  b.loop(span.first, final, kCacheLine / nest.statement.destination.dtype.size,
         [&](Value* at) { prefetcher.ahead_of(outlook, at, true); });
  prefetcher.ahead_of(outlook, final, true);
}

}  // namespace

bool follows_ramps(const Nest& nest) {
  const auto& s = nest.statement;
  const bool copies = s.combine == Combine::Set && s.condition < 0 &&
                      moving_terms(s.destination.form, nest.frame.axes, innermost(nest)).empty();
  const bool ragged = nest.program.walked >= 0 && !nest.program.has_row;
  return (copies || ragged || nest.program.stretches) && !nest.block &&
         has_plain_ramps(s, nest.frame.axes);
}

void write_ramps(Nest& nest, const Span& span, Block otherwise) {
  Builder& b = nest.b;
  llvm::BasicBlock* general = b.new_block("general");
  llvm::BasicBlock* done = b.new_block("done");
  b.jump_if(b.CreateICmpSGE(span.first, span.last), done);
  if (nest.statement.writes() && (nest.program.short_axes & axis_bit(innermost(nest))) != 0)
    prefetch_later_pass(nest, span);
  Ramps ramps(nest, span);
  ramps.check_ends(general);
  if (nest.statement.writes()) ramps.write_all();
  b.CreateBr(done);
  b.SetInsertPoint(general);
  otherwise();
  b.CreateBr(done);
  b.SetInsertPoint(done);
}

}  // namespace indexjit::cpu
