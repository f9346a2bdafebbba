// The part that sums halves from a list that is sorted by key: one float32 total for each element
// of a key's row, which is rounded once.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kMembersAhead = 16;
/// A group is walked once for so many vectors of its row, whose totals take half of the registers.
constexpr int kGroupedVectors = 4, kGroupedVectorsWithAvx512 = 8;

/// Leaves out the nodes that only lead to the key. The list has that, and those were checked.
std::vector<bool> member_nodes(const Nest& nest) {
  std::vector<bool> wanted = nest.key_nodes;
  wanted.flip();
  wanted[nest.statement.value] = true;
  if (nest.statement.condition >= 0) wanted[nest.statement.condition] = true;
  return with_inputs(nest.statement.nodes, std::move(wanted));
}

class Groups {
 public:
  explicit Groups(Nest& nest)
      : nest_(nest),
        b_(nest.b),
        nodes_(member_nodes(nest)),
        keys_(nest.frame.piece_pointer(offsetof(Piece, keys))),
        positions_(nest.frame.piece_pointer(offsetof(Piece, positions))),
        end_(nest.frame.piece_word(offsetof(Piece, end))) {}

  void sum_all() {
    llvm::AllocaInst* next = b_.variable(nest_.frame.piece_word(offsetof(Piece, begin)));
    b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(next), end_); },
                  [&] {
                    Value* first = b_.get(next);
                    pass_group(next);
                    sum_group(first, b_.get(next));
                  });
  }

 private:
  Value* within(Value* member) { return b_.smaller(member, b_.CreateSub(end_, b_.word(1))); }

  Place row_of_member(Value* member, Value* column, int lanes) {
    Value* array = nest_.frame.array(nest_.statement.destination.operand);
    return place_in_row(nest_, b_.at(array, b_.load_word(keys_, member)), column, lanes);
  }

  void pass_group(llvm::AllocaInst* next) {
    Value* key = b_.load_word(keys_, b_.get(next));
    b_.increase(next, b_.word(1));
    b_.while_loop(
        [&] {
          Value* at = within(b_.get(next));
          return b_.CreateAnd(b_.CreateICmpEQ(b_.load_word(keys_, at), key),
                              b_.CreateICmpEQ(at, b_.get(next)));
        },
        [&] { b_.increase(next, b_.word(1)); });
  }

  /// No hardware could follow the list, within a group or from one to the next.
  void prefetch(Value* member, Value* column, int lanes) {
    const auto [outer, coordinate] =
        nest_.locate(Scope(nest_.frame).speculative(false), b_.load_word(positions_, member));
    Prefetcher prefetcher(nest_.frame, false, nest_.program.position_axis());
    for (int link = prefetcher.links(); link-- > 0;) prefetcher.looked_up(outer, coordinate, link);
    prefetcher.skipping(outer, coordinate, nest_.key_nodes, nullptr);
    Scope later(nest_.frame);
    later.later_rows = prefetcher.take_later_rows();
    if (column != nullptr) prefetch_all_columns(b_, later, column, lanes);
  }

  void sum_group(Value* first, Value* last) {
    const auto chunk = [&](Value* column, int lanes, Value* active) {
      nest_.in_registers(lanes, lanes, [&](int done, int count) {
        sum(first, last, done == 0 ? column : b_.CreateNSWAdd(column, b_.word(done)), count,
            active);
      });
    };
    nest_.for_each_row_chunk(chunk,
                             b_.features.avx512 ? kGroupedVectorsWithAvx512 : kGroupedVectors);
  }

  /// Some columns of the group [first, last).
  void sum(Value* first, Value* last, Value* column, int lanes, Value* active) {
    const DType dtype = nest_.statement.destination.dtype;
    const Place place = row_of_member(first, column, lanes);
    llvm::AllocaInst* total = b_.variable(cast(b_, load(b_, place, active), dtype, f32).real);
    llvm::AllocaInst* touched = b_.variable(b_.spread(b_.getFalse(), lanes));
    Value* later = within(b_.CreateAdd(first, b_.word(kMembersAhead)));
    for (int lane = 0; lane < lanes; lane += static_cast<int>(kCacheLine / dtype.size)) {
      Value* at = lane == 0 ? column : b_.CreateNSWAdd(column, b_.word(lane));
      b_.prefetch(row_of_member(later, at, 1).pointer);
    }
    if (lanes > 1) {
      Value* at = b_.CreateNSWAdd(column, b_.word(lanes - 1));
      b_.prefetch(row_of_member(later, at, 1).pointer);
    }
    b_.loop(first, last, 1, [&](Value* member) {
      prefetch(within(b_.CreateAdd(member, b_.word(kMembersAhead))), column, lanes);
      const auto [outer, coordinate] =
          nest_.locate(Scope(nest_.frame).only(nodes_), b_.load_word(positions_, member));
      Scope point = outer.bind(nest_.program.position_axis(), coordinate);
      if (nest_.program.has_row)
        point = point.bind(nest_.program.row_axis(), column, lanes, active);
      Value* enabled = b_.spread(b_.both(point.enabled(), b_.getTrue()), lanes);
      const Number sum = combine(b_, nest_.statement.combine, f32, {b_.get(total)},
                                 cast(b_, point.value(), dtype, f32));
      b_.set(total, b_.CreateSelect(enabled, sum.real, b_.get(total)));
      b_.set(touched, b_.CreateOr(b_.get(touched), enabled));
    });
    Value* mask = nest_.statement.condition < 0 ? active : b_.get(touched);
    store(b_, place, cast(b_, {b_.get(total)}, f32, dtype), mask);
  }

  Nest& nest_;
  Builder& b_;
  const std::vector<bool> nodes_;
  Value *keys_, *positions_, *end_;
};

}  // namespace

Value* emit_grouped(Nest& nest) {
  Groups(nest).sum_all();
  return nest.b.word(0);
}

}  // namespace indexjit::cpu
