// Runs whole passes along a few indices of their own, as in `x[rows[:, None], k]`, in two lean
// loops. The usual ones would take longer to start on each pass than to run it.
#include <algorithm>

#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Longer passes gain more from the usual loops' unrolling.
constexpr int kMostIndices = 15;

class ShortPasses {
 public:
  explicit ShortPasses(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        positions_in_pass_(nest.program.has_row ? b_.word(1) : nest.frame.extent(1)),
        pass_(b_.variable(b_.CreateUDiv(begin(), positions_in_pass_))),
        written_(b_.variable(b_.CreateURem(begin(), positions_in_pass_))),
        leave_(b_.new_block("leave")) {}

  Value* write() {
    b_.jump_if(b_.CreateIsNotNull(b_.get(written_)), leave_);
    b_.jump_if(b_.CreateICmpSGT(nest_.frame.extent(1), b_.word(kMostIndices)), leave_);
    b_.either(
        nest_.has_traffic(Traffic::Cached), [&] { each_pass(false); }, [&] { each_pass(true); });
    b_.CreateBr(leave_);
    b_.SetInsertPoint(leave_);
    return b_.CreateAdd(b_.CreateMul(b_.get(pass_), positions_in_pass_), b_.get(written_));
  }

 private:
  Value* begin() { return nest_.frame.piece_word(offsetof(Piece, begin)); }

  void each_pass(bool prefetches) {
    const Scope root = Scope(nest_.frame).bind_none();
    Value* end = b_.CreateUDiv(nest_.frame.piece_word(offsetof(Piece, end)), positions_in_pass_);
    b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(pass_), end); },
                  [&] {
                    write_pass(root, b_.get(pass_), prefetches);
                    b_.increase(pass_, b_.word(1));
                  });
  }

  void write_pass(const Scope& root, Value* number, bool prefetches) {
    Scope pass = root.bind_plain(0, number, leave_);
    if (prefetches && nest_.program.has_row) {
      Prefetcher by_row(nest_.frame, true, 0);
      by_row.ahead_of(by_row.outlook(root, nest_.frame.extent(0), by_row.lookahead()), number,
                      true);
      pass.later_rows = by_row.take_later_rows();
    }
    Prefetcher by_point(nest_.frame, true, 1);
    const Band columns =
        nest_.program.has_row ? nest_.band() : Band{b_.word(0), nest_.frame.extent(1)};
    const Outlook outlook = by_point.outlook(pass, columns.last, by_point.lookahead());
    const auto take = [&](Value* at) {
      if (prefetches) {
        prefetch_columns(b_, pass, at, 1);
        by_point.ahead_of(outlook, at, true);
      }
      // A row is started over, but a position that has been written must not be again.
      if (!nest_.program.has_row) b_.set(written_, at);
      write_point(nest_, pass.bind_plain(1, at, leave_));
    };
    const Argument& extent = nest_.statement.extents[1];
    if (extent.baked() && !nest_.program.banded) {
      for (std::int64_t at = 0; at < extent.value; ++at) take(b_.word(at));
    } else {
      b_.loop(columns.first, columns.last, 1, [&](Value* at) { take(b_.opaque(at)); });
    }
    b_.set(written_, b_.word(0));
  }

  Nest& nest_;
  Builder& b_;
  Value* positions_in_pass_;
  llvm::AllocaInst *pass_, *written_;  ///< The present pass, and its positions that are done.
  llvm::BasicBlock* leave_;
};

}  // namespace

bool may_have_short_passes(Nest& nest) {
  const Program& program = nest.program;
  const auto& s = nest.statement;
  if (s.rank() != 2 || !s.writes() || s.condition >= 0 || s.twins || program.reduces_row ||
      program.tiled || program.stretches || program.abreast > 1 ||
      (program.has_row && !program.rewritable) || program.fetches_by(Fetch::Type::Crosswise) ||
      (s.extents[1].baked() && s.extents[1].value > kMostIndices) ||
      std::ranges::count(s.nodes, Op::Segment, &Instruction::op) > 0)
    return false;
  bool has_own_indices = false;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    has_own_indices = has_own_indices || (s.nodes[id].op == Op::Lookup &&
                                          nest.frame.axes[id] == (axis_bit(0) | axis_bit(1)));
  }
  return has_own_indices && nest.unroll() > 1 && nest.natural_lanes() == 1 &&
         !follows_ramps(nest) && !reads_neighbours(nest) && !Maths::of(nest);
}

Value* write_short_passes(Nest& nest) { return ShortPasses(nest).write(); }

}  // namespace indexjit::cpu
