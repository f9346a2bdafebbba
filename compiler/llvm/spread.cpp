#include "compiler/llvm/spread.h"

#include <algorithm>

#include "compiler/llvm/offsets.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {
namespace {

/// The chain of one vector's operations is so long that several must be under way.
constexpr int kVectorsAtOnce = 2;
/// A segment's values are written for so many points, and rows, before its length is looked at.
constexpr int kPointsAtOnce = 16;
constexpr int kRowsAtOnce = 4;

int width_of(const Program& program) {
  return program.has_row ? static_cast<int>(program.statement.extents.back().value) : 1;
}

}  // namespace

std::optional<Spread> Spread::of(Nest& nest) {
  if (!nest.program.spreads) return {};
  const auto& to = nest.statement.destination;
  const std::int64_t row_bytes = std::int64_t{width_of(nest.program)} * to.dtype.size;
  const bool fills_vectors = 2 * row_bytes > nest.b.features.vector_bytes;
  if (nest.program.has_row && !to.form.lookups.empty() && fills_vectors) return {};
  return Spread(nest);
}

Spread::Spread(Nest& nest)
    : nest_(nest),
      b_(nest.b),
      axis_(nest.program.position_axis()),
      width_(width_of(nest.program)),
      plan_(plan_spread(nest.statement, nest.frame.axes, nest.program.walked, axis_, width_)
                .value()) {
  tabled_ = plan_.spread;
  llvm::append_range(tabled_, plan_.gathered);
  for (const int id : tabled_) tables_.push_back(new_table(nest.statement.nodes[id].dtype));
}

Value* Spread::new_table(DType dtype, int spare) {
  const int overrun =
      kVectorsAtOnce * b_.features.vector_bytes / 4 + kRowsAtOnce * width_ + kPointsAtOnce;
  llvm::AllocaInst* table =
      b_.local(b_.getInt8Ty(), (kPoints + std::max(overrun, spare)) * dtype.size);
  table->setAlignment(llvm::Align(kCacheLine));
  return table;
}

Place Spread::entries(std::size_t table, Value* point, int lanes) {
  const DType dtype = native(nest_.statement.nodes[tabled_[table]].dtype);
  return {b_.at(tables_[table], b_.CreateMul(point, b_.word(dtype.size))), lanes, dtype};
}

/// Later segments overwrite what this one writes past its end.
void Spread::spread_over(const Scope& segment, Value* first, Value* last) {
  const Scope row = width_ > 1 ? segment.bind(axis_ + 1, b_.word(0), width_) : segment;
  const int step = std::max(kPointsAtOnce / width_, kRowsAtOnce);
  const int lanes = step * width_;
  llvm::SmallVector<int> columns;
  for (int lane = 0; lane < lanes; ++lane) columns.push_back(lane % width_);
  llvm::AllocaInst* next = b_.variable(first);
  llvm::BasicBlock* again = b_.new_block("again");
  b_.CreateBr(again);
  b_.SetInsertPoint(again);
  nest_.in_registers(lanes, lanes, [&](int lane, int count) {
    Value* point = b_.CreateAdd(b_.CreateMul(b_.get(next), b_.word(width_)), b_.word(lane));
    const auto repeated = [&](Value* part) {
      if (Builder::lanes_of(part) == 1) return b_.spread(part, count);
      return count == 1 ? b_.CreateExtractElement(part, columns[lane])
                        : b_.CreateShuffleVector(part, llvm::ArrayRef(columns).slice(lane, count));
    };
    for (std::size_t table = 0; table < plan_.spread.size(); ++table)
      store(b_, entries(table, point, count), row.cell(plan_.spread[table]).number.map(repeated));
  });
  b_.increase(next, b_.word(step));
  b_.jump_if(b_.CreateICmpSLT(b_.get(next), last), again);
}

/// An empty segment takes no branch of its own, unless something could fail for it.
Value* Spread::fill_tables(const Span& block, Value* segment) {
  const auto& nodes = nest_.statement.nodes;
  bool can_fail = false;
  for (std::size_t id = 0; id < nodes.size(); ++id)
    can_fail = can_fail || (plan_.by_segment[id] && nodes[id].can_fail());
  if (plan_.spread.empty() && !can_fail) return segment;
  Offsets offsets(nest_.frame, nest_.program.walked);
  Value* count = b_.CreateSub(block.last, block.first);
  llvm::AllocaInst* number = b_.variable(segment);
  llvm::AllocaInst* filled = b_.variable(b_.word(0));
  llvm::BasicBlock* done = b_.new_block("done");
  b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(filled), count); },
                [&] {
                  Value* own = b_.get(number);
                  b_.jump_if(b_.CreateICmpSGE(own, offsets.size()), done);
                  b_.increase(number, b_.word(1));
                  Value* first = b_.get(filled);
                  // It stays within the block whatever the offsets hold.
                  Value* end = b_.larger(offsets.offset(b_.get(number)), block.first);
                  Value* last = b_.CreateSub(b_.smaller(end, block.last), block.first);
                  b_.when(can_fail ? b_.CreateICmpSLT(first, last) : nullptr, [&] {
                    spread_over(block.outer.only(plan_.by_segment).enter_segment({{own}}), first,
                                last);
                  });
                  b_.set(filled, last);
                });
  b_.CreateBr(done);
  b_.SetInsertPoint(done);
  return b_.larger(b_.CreateSub(b_.get(number), b_.word(1)), segment);
}

void Spread::gather(const Span& block) {
  const Scope member = block.outer.only(plan_.by_point).enter_segment({{b_.word(0)}});
  Value* local = Prefetcher(nest_.frame, false, axis_).stays_near(member, block.first);
  Value* before = b_.opaque(b_.CreateNeg(block.first));
  nest_.for_each_position(
      {member, block.first, block.last, block.origin, local}, false, [&](const Scope& point) {
        for (std::size_t table = plan_.spread.size(); table < tables_.size(); ++table)
          store(b_, entries(table, b_.CreateAdd(before, point.coordinate(axis_)), 1),
                point.cell(tabled_[table]).number);
      });
}

Value* Spread::for_each_vector(const Span& block, Value* segment,
                               llvm::function_ref<void(const Scope&, Value*)> body) {
  if (!plan_.gathered.empty()) gather(block);
  Value* final = fill_tables(block, segment);
  const int item = std::clamp<int>(nest_.statement.destination.dtype.size, 4, 8);
  const int lanes = kVectorsAtOnce * b_.features.vector_bytes / item;
  // All that is left of the segment for these nodes is that there is one.
  const Scope member = block.outer.only(plan_.in_vectors).enter_segment({{b_.word(0)}});
  const auto take = [&](Value* before, Value* active) {
    Scope known = member;
    for (std::size_t table = 0; table < tables_.size(); ++table) {
      const Number values = load(b_, entries(table, before, lanes));
      known = known.given(tabled_[table],
                          {values.map([&](Value* part) { return b_.CreateFreeze(part); })});
    }
    body(width_ > 1 ? known.bind(axis_, block.first).bind(axis_ + 1, before, lanes, active)
                    : known.bind(axis_, b_.CreateAdd(block.first, before), lanes, active),
         before);
  };
  Value* count =
      b_.CreateMul(b_.larger(b_.CreateSub(block.last, block.first), b_.word(0)), b_.word(width_));
  Value* whole = b_.CreateAnd(count, -lanes);
  const std::vector<bool> no_nodes(plan_.in_vectors.size());
  b_.loop(b_.word(0), whole, lanes, [&](Value* before) {
    Prefetcher prefetcher(nest_.frame, nest_.statement.destination.form.lookups.empty(), axis_);
    if (width_ > 1) {
      prefetcher.streams(member.only(no_nodes).bind(axis_ + 1, before), block.first,
                         (lanes + width_ - 1) / width_);
    } else {
      prefetcher.streams(member, b_.CreateAdd(block.first, before), lanes);
    }
    take(before, nullptr);
  });
  b_.when(b_.CreateICmpSLT(whole, count), [&] {
    Value* rest = b_.CreateTrunc(b_.CreateSub(count, whole), b_.getInt32Ty());
    take(whole, b_.CreateICmpSLT(b_.iota(lanes, 32), b_.spread(rest, lanes)));
  });
  return final;
}

void Spread::store_terms(const Span& block, Value* segment, Value* table) {
  const DType dtype = nest_.statement.destination.dtype;
  for_each_vector(block, segment, [&](const Scope& points, Value* before) {
    store(b_, {b_.at(table, b_.CreateMul(before, b_.word(dtype.size))), points.lanes(), dtype},
          {Totals(nest_).terms(points)});
  });
}

void for_each_spread_point(Nest& nest, Spread& spread, Body body) {
  Builder& b = nest.b;
  Offsets offsets(nest.frame, nest.program.walked);
  nest.for_each_stretch(Scope(nest.frame), [&](const Span& stretch) {
    Value* begin = b.smaller(b.larger(offsets.offset(b.word(0)), stretch.first), stretch.last);
    Value* end = b.smaller(b.larger(offsets.end(), begin), stretch.last);
    llvm::AllocaInst* segment = b.variable(b.larger(offsets.search(begin), b.word(0)));
    b.loop(begin, end, spread.positions(), [&](Value* first) {
      Value* last = b.smaller(b.CreateAdd(first, b.word(spread.positions())), end);
      b.set(segment,
            spread.for_each_vector({stretch.outer, first, last, stretch.origin}, b.get(segment),
                                   [&](const Scope& points, Value*) { body(points); }));
    });
    // The positions before the first segment, and those after the last.
    const Scope outside = stretch.outer.enter_segment({{b.word(0)}, b.getFalse()});
    b.loop(b.word(0), b.word(2), 1, [&](Value* side) {
      Value* after = b.CreateIsNotNull(b.opaque(side));
      nest.for_each_point({outside, b.CreateSelect(after, end, stretch.first),
                           b.CreateSelect(after, stretch.last, begin), stretch.origin},
                          true, body);
    });
  });
}

}  // namespace indexjit::cpu
