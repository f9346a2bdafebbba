// Reads and writes through indices that rise by one along the innermost axis. If the first and the
// last are in bounds then all are, and the elements are neighbours.
#include "compiler/passes/ramps.h"

#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

int innermost(const Nest& nest) { return nest.statement.rank() - 1; }

bool varies(const Nest& nest, int id) {
  return (nest.frame.axes[id] & axis_bit(innermost(nest))) != 0;
}

/// The lookups of a form that vary along the innermost axis.
std::vector<BasicTerm<Argument>> moving_terms(const Nest& nest, const Address& form) {
  std::vector<BasicTerm<Argument>> terms;
  std::ranges::copy_if(form.lookups, std::back_inserter(terms),
                       [&](const auto& term) { return varies(nest, term.id); });
  return terms;
}

bool is_contiguous(const Nest& nest, const Address& form, DType dtype) {
  const auto terms = moving_terms(nest, form);
  const Argument stride = form.coefficient(innermost(nest));
  return terms.empty() ? stride.is(dtype.size)
                       : terms.size() == 1 && terms[0].coefficient.is(dtype.size) && stride.is(0);
}

/// The nodes that the value and the condition compute with. A guard only asks whether its lookup is
/// void, which a ramp is at neither end.
std::vector<bool> computed_nodes(const Nest& nest) {
  const auto& s = nest.statement;
  std::vector<bool> wanted(s.nodes.size());
  for (const int root : {s.value, s.condition}) {
    if (root >= 0) wanted[root] = true;
  }
  for (std::size_t id = wanted.size(); id-- > 0;) {
    const Instruction& node = s.nodes[id];
    const bool guards = node.op == Op::Guard && s.nodes[node.b].op == Op::Lookup;
    for (const int input : {node.a, guards ? -1 : node.b, node.c}) {
      if (wanted[id] && input >= 0) wanted[input] = true;
    }
  }
  return wanted;
}

class Ramps {
 public:
  Ramps(Nest& nest, const Span& span)
      : nest_(nest),
        b_(nest.b),
        span_(span),
        axis_(innermost(nest)),
        rises_(rising_nodes(nest.statement.nodes, nest.frame.axes, axis_)),
        computed_(computed_nodes(nest)),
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
    b_.either(b_.CreateICmpSGE(stop, span_.first), in_vectors, [&] { write_short(lanes); });
  }

 private:
  Scope checked(Value* at, llvm::BasicBlock* otherwise) {
    return span_.outer.only(rises_).bind_plain(axis_, at, otherwise);
  }

  void follow(const Scope& start, const Address& form) {
    for (const auto& [ramp, step] : moving_terms(nest_, form)) {
      Value* lead = b_.CreateSub(start.cell(ramp).number.real, span_.first);
      along_ = along_.shifted(form, b_.CreateMul(lead, b_.word(step.value)), step);
    }
  }

  void write_from(Value* at, int lanes) { write_point(nest_, along_.bind(axis_, at, lanes)); }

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
  Prefetcher prefetcher(nest.frame, false, innermost(nest));
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  Value* final = b.CreateSub(span.last, b.word(1));
  b.loop(span.first, final, kCacheLine / nest.statement.destination.dtype.size,
         [&](Value* at) { prefetcher.ahead_of(outlook, at, true); });
  prefetcher.ahead_of(outlook, final, true);
}

}  // namespace

bool follows_ramps(const Nest& nest) {
  const auto& s = nest.statement;
  const auto& to = s.destination;
  const int axis = innermost(nest);
  if (is_long(s) || nest.block || !looks_up_along(s.nodes, nest.frame.axes, axis)) return false;
  const bool copies =
      s.combine == Combine::Set && s.condition < 0 && moving_terms(nest, to.form).empty();
  const bool ragged = nest.program.walked >= 0 && !nest.program.has_row;
  if (!copies && !ragged) return false;
  if (s.writes() && !is_contiguous(nest, to.form, to.dtype)) return false;
  const std::vector<bool> rises = rising_nodes(s.nodes, nest.frame.axes, axis);
  const std::vector<bool> computed = computed_nodes(nest);
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    const Instruction& node = s.nodes[id];
    if (!varies(nest, id)) continue;
    if (row_of(node.op).divides || node.op == Op::Segment) return false;
    if (node.op == Op::Lookup && (!rises[id] || computed[id])) return false;
    if (node.op == Op::Load ? !is_contiguous(nest, node.form, node.dtype)
                            : !moving_terms(nest, node.form).empty())
      return false;
  }
  return true;
}

void write_ramps(Nest& nest, const Span& span, Block otherwise) {
  Builder& b = nest.b;
  llvm::BasicBlock* general = b.new_block("general");
  llvm::BasicBlock* done = b.new_block("done");
  b.jump_if(b.CreateICmpSGE(span.first, span.last), done);
  if ((nest.program.short_axes & axis_bit(innermost(nest))) != 0) prefetch_later_pass(nest, span);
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
