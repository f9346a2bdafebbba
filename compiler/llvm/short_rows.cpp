#include "compiler/llvm/short_rows.h"

#include <bit>

#include "compiler/llvm/hopeful_extreme.h"
#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Rows whose terms are worked out at a time: many for each loop's start, and all in L1.
constexpr int kBufferedRows = 256;
static_assert(kBufferedRows > kMostReach);

}  // namespace

std::optional<ShortRows> ShortRows::of(Nest& nest, const Span& members) {
  if (nest.program.short_rows == ShortRowTerms::None || nest.natural_lanes() == 1 ||
      Maths::of(nest))
    return {};
  return ShortRows(nest, members);
}

ShortRows::ShortRows(Nest& nest, const Span& members)
    : nest_(nest),
      b_(nest.b),
      members_(members),
      totals_(nest),
      dtype_(nest.statement.destination.dtype),
      width_(static_cast<int>(nest.statement.extents.back().value)),
      lanes_(static_cast<int>(std::bit_ceil<unsigned>(width_))),
      running_(b_.local(totals_.nothing(lanes_)->getType(), kMostReach + 1)),
      buffer_(nest.program.short_rows == ShortRowTerms::Buffered
                  ? b_.local(running_->getAllocatedType(), kBufferedRows + kMostReach)
                  : nullptr),
      buffered_from_(b_.variable(members.first)),
      buffered_to_(b_.variable(members.first)),
      reach_(nest.frame.piece_word(offsetof(SegmentPiece, reach))) {
  b_.CreateStore(b_.spread(totals_.start(), lanes_), running_total(b_.word(0)));
}

Value* ShortRows::running_total(Value* rows) {
  return b_.CreateGEP(running_->getAllocatedType(), running_, rows);
}

Value* ShortRows::stop() {
  if (buffer_ != nullptr) return members_.last;
  Value* extent = nest_.frame.extent(nest_.program.position_axis());
  return b_.smaller(members_.last, b_.CreateSub(extent, reach_));
}

Value* ShortRows::terms_of(const Scope& position) {
  Value* terms = totals_.terms(position.bind(nest_.program.row_axis(), b_.word(0), width_));
  if (lanes_ == width_) return terms;
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes_; ++lane) picks.push_back(std::min(lane, width_));
  return b_.CreateShuffleVector(terms, llvm::Constant::getNullValue(terms->getType()), picks);
}

Value* ShortRows::buffered(Value* position) {
  return b_.CreateGEP(buffer_->getAllocatedType(), buffer_,
                      b_.CreateSub(position, b_.get(buffered_from_)));
}

void ShortRows::refill(Value* first) {
  Value* last = b_.smaller(b_.CreateAdd(first, b_.word(kBufferedRows)), members_.last);
  b_.set(buffered_from_, first);
  b_.set(buffered_to_, last);
  // The terms only ask whether they are in a segment, and not in which.
  const Scope member = members_.outer.enter_segment({{b_.word(0)}});
  nest_.for_each_position({member, first, last, members_.origin}, false, [&](const Scope& row) {
    b_.CreateStore(terms_of(row), buffered(row.coordinate(nest_.program.position_axis())));
  });
  // What lay there might be slow to add, or cast doubt on an extreme.
  b_.loop(last, b_.CreateAdd(last, reach_), 1,
          [&](Value* position) { b_.CreateStore(totals_.nothing(lanes_), buffered(position)); });
}

Value* ShortRows::terms_at(const Scope& segment, Value* position) {
  return buffer_ != nullptr ? b_.CreateLoad(buffer_->getAllocatedType(), buffered(position))
                            : terms_of(segment.bind(nest_.program.position_axis(), position));
}

Value* ShortRows::total_of(const Scope& segment, const Offsets::Short& place, Join join) {
  llvm::AllocaInst* total = b_.variable(b_.spread(totals_.start(), lanes_));
  b_.loop(b_.word(0), reach_, kReachStep, [&](Value* turn) {
    Value* first = b_.CreateNSWAdd(place.first, turn);
    if (buffer_ == nullptr)
      Prefetcher(nest_.frame, false, nest_.program.position_axis())
          .streams(segment, first, kReachStep);
    for (int row = 0; row < kReachStep; ++row) {
      b_.set(total, join(b_.get(total), terms_at(segment, b_.CreateNSWAdd(first, b_.word(row)))));
      b_.CreateStore(b_.get(total), running_total(b_.CreateNSWAdd(turn, b_.word(row + 1))));
    }
  });
  return b_.CreateLoad(running_->getAllocatedType(), running_total(place.count));
}

void ShortRows::reduce(const Scope& segment, const Offsets::Short& place, Value* key) {
  const auto& s = nest_.statement;
  Prefetcher(nest_.frame, false, nest_.program.position_axis()).later_spans(segment);
  if (buffer_ != nullptr) {
    b_.when(
        b_.CreateICmpSGE(b_.CreateAdd(place.first, place.count), b_.get(buffered_to_)),
        [&] { refill(place.first); }, Odds::Unlikely);
  }
  llvm::AllocaInst* result = b_.local(running_->getAllocatedType());
  const auto exactly = [&] {
    b_.set(result, total_of(segment, place, [&](Value* total, Value* terms) {
             return totals_.combined(total, terms);
           }));
  };
  if (row_of(s.combine).compares && is_real(dtype_)) {
    HopefulExtreme extreme(b_, s.combine, totals_.nothing(lanes_));
    b_.set(result, total_of(segment, place, [&](Value* total, Value* terms) {
             return extreme.combined(total, terms);
           }));
    b_.when(extreme.is_in_doubt(b_.get(result)), exactly, Odds::Unlikely);
  } else {
    exactly();
  }
  Value* total = b_.get(result);
  if (s.finish == Finish::Average) total = totals_.divided(total, place.count);
  if (s.finish != Finish::None) {
    // By their addresses, since x86 would branch to choose between vectors.
    b_.set(result, total);
    llvm::AllocaInst* of_empty = b_.variable(b_.spread(totals_.of_empty(), lanes_));
    total = b_.CreateLoad(total->getType(),
                          b_.unpredictable(b_.CreateIsNull(place.count), of_empty, result));
  }
  const DType stored = s.rounds_totals() ? s.rounded : dtype_;
  Value* row = b_.at(nest_.frame.array(s.destination.operand),
                     s.rounds_totals() ? b_.CreateLShr(key, 1) : key);
  store(b_, {row, width_, stored},
        {b_.some_lanes(cast(b_, {total}, dtype_, stored).real, 0, width_)});
}

}  // namespace indexjit::cpu
