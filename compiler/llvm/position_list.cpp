#include "compiler/llvm/position_list.h"

namespace indexjit::cpu {

PositionList::PositionList(Nest& nest, const Scope& outer, Value* first)
    : nest_(nest),
      b_(nest.b),
      outer_(outer),
      first_(first),
      entries_(b_.local(b_.getInt32Ty(), kCapacity + kMostLanes)),
      size_(b_.variable(b_.word(0))) {}

void PositionList::add(Value* at, int lanes, Value* taken) {
  Value* lowest = b_.CreateTrunc(b_.CreateSub(at, first_), b_.getInt32Ty());
  Value* numbers = b_.CreateAdd(b_.spread(lowest, lanes), b_.iota(lanes, 32));
  b_.increase(size_, append(b_, entry(size()), numbers, taken));
}

Value* PositionList::coordinate(Value* index) {
  return b_.CreateAdd(first_,
                      b_.CreateZExt(b_.CreateLoad(b_.getInt32Ty(), entry(index)), b_.getInt64Ty()));
}

void PositionList::for_each(Prefetcher& prefetcher, bool scans_on, Body body) {
  Value* count = size();
  Value* ahead = prefetcher.lookahead();
  const auto further = [&](Value* index) {
    return b_.smaller(b_.CreateAdd(index, ahead), b_.CreateSub(count, b_.word(1)));
  };
  const auto prefetch = [&](Value* index) {
    Value* later = coordinate(index);
    for (int link = 0; link < prefetcher.links(); ++link, index = further(index))
      prefetcher.looked_up(outer_, coordinate(index), link);
    if (scans_on)
      prefetcher.skipping(outer_, later, nest_.key_nodes, b_.CreateAdd(later, b_.word(kCapacity)));
    return prefetcher.take_later_rows();
  };
  b_.loop(b_.word(0), b_.smaller(count, ahead), 1, [&](Value* index) { prefetch(index); });
  b_.loop(b_.word(0), count, 1, [&](Value* index) {
    auto rows = prefetch(further(index));
    Scope position = outer_.bind(nest_.program.position_axis(), coordinate(index));
    position.later_rows = std::move(rows);
    body(position);
  });
}

}  // namespace indexjit::cpu
