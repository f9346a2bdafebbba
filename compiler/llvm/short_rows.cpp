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

std::optional<ShortRows> ShortRows::of(Nest& nest, Members& members, const Span& inside) {
  const ShortRowTerms terms = nest.program.short_rows;
  const bool lacks_terms =
      terms == ShortRowTerms::Spread ? members.spread() == nullptr : Maths::of(nest).has_value();
  if (terms == ShortRowTerms::None || nest.natural_lanes() == 1 || lacks_terms) return {};
  return ShortRows(nest, members, inside);
}

ShortRows::ShortRows(Nest& nest, Members& members, const Span& inside)
    : nest_(nest),
      b_(nest.b),
      members_(members),
      inside_(inside),
      totals_(nest),
      dtype_(nest.statement.destination.dtype),
      width_(static_cast<int>(nest.statement.extents.back().value)),
      lanes_(static_cast<int>(std::bit_ceil<unsigned>(width_))),
      running_(b_.local(totals_.nothing(lanes_)->getType(), kMostReach + 1)),
      buffer_(nest.program.short_rows == ShortRowTerms::Buffered
                  ? b_.local(running_->getAllocatedType(), kBufferedRows + kMostReach)
                  : nullptr),
      buffered_from_(b_.variable(inside.first)),
      buffered_to_(b_.variable(inside.first)),
      reach_(nest.frame.piece_word(offsetof(SegmentPiece, reach))) {}

Value* ShortRows::running_total(Value* rows) {
  return b_.CreateGEP(running_->getAllocatedType(), running_, rows);
}

Value* ShortRows::stop() {
  if (buffer_ != nullptr) return inside_.last;
  Value* readable = members_.spread() != nullptr
                        ? inside_.last
                        : nest_.frame.extent(nest_.program.position_axis());
  return b_.smaller(inside_.last, b_.CreateSub(b_.larger(readable, b_.word(0)), reach_));
}

Value* ShortRows::in_vector(Value* row) {
  if (lanes_ == width_) return row;
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes_; ++lane) picks.push_back(std::min(lane, width_));
  return b_.CreateShuffleVector(row, llvm::Constant::getNullValue(row->getType()), picks);
}

Value* ShortRows::terms_of(const Scope& position) {
  return in_vector(totals_.terms(position.bind(nest_.program.row_axis(), b_.word(0), width_)));
}

Value* ShortRows::buffered(Value* position) {
  return b_.CreateGEP(buffer_->getAllocatedType(), buffer_,
                      b_.CreateSub(position, b_.get(buffered_from_)));
}

void ShortRows::refill(Value* first) {
  Value* last = b_.smaller(b_.CreateAdd(first, b_.word(kBufferedRows)), inside_.last);
  b_.set(buffered_from_, first);
  b_.set(buffered_to_, last);
  // The terms only ask whether they are in a segment, and not in which.
  const Scope member = inside_.outer.enter_segment({{b_.word(0)}});
  nest_.for_each_position({member, first, last, inside_.origin}, false, [&](const Scope& row) {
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

Scope ShortRows::with_terms(const Scope& segment, const Offsets::Short& place) {
  if (members_.spread() != nullptr) {
    Value* last = b_.CreateAdd(place.first, reach_);
    return segment.with_table(
        members_.table_for({segment, place.first, last, inside_.origin}, place.first, last));
  }
  if (buffer_ != nullptr) {
    b_.when(
        b_.CreateICmpSGE(b_.CreateAdd(place.first, place.count), b_.get(buffered_to_)),
        [&] { refill(place.first); }, Odds::Unlikely);
  }
  return segment;
}

Value* ShortRows::total_of(const Scope& segment, const Offsets::Short& place, Value* initial,
                           Join join) {
  llvm::AllocaInst* total = b_.variable(initial);
  b_.CreateStore(initial, running_total(b_.word(0)));
  b_.loop(b_.word(0), reach_, kReachStep, [&](Value* turn) {
    Value* first = b_.CreateNSWAdd(place.first, turn);
    if (nest_.program.short_rows == ShortRowTerms::InPlace)
      Prefetcher(nest_.frame, false, nest_.program.position_axis())
          .streams(segment, first, kReachStep);
    for (int row = 0; row < kReachStep; ++row) {
      b_.set(total, join(b_.get(total), terms_at(segment, b_.CreateNSWAdd(first, b_.word(row)))));
      b_.CreateStore(b_.get(total), running_total(b_.CreateNSWAdd(turn, b_.word(row + 1))));
    }
  });
  return b_.CreateLoad(running_->getAllocatedType(), running_total(place.count));
}

Value* ShortRows::finished(Value* total, Value* length) {
  const Finish finish = nest_.statement.finish;
  if (finish == Finish::None) return total;
  // By their addresses, since x86 would branch to choose between vectors.
  llvm::AllocaInst* own =
      b_.variable(finish == Finish::Average ? totals_.divided(total, length) : total);
  llvm::AllocaInst* of_empty = b_.variable(b_.spread(totals_.of_empty(), lanes_));
  return b_.CreateLoad(total->getType(), b_.unpredictable(b_.CreateIsNull(length), of_empty, own));
}

void ShortRows::reduce(const Scope& segment, const Offsets::Short& place, Value* key) {
  const auto& s = nest_.statement;
  Prefetcher(nest_.frame, false, nest_.program.position_axis()).later_spans(segment);
  const Scope rows = with_terms(segment, place);
  Place to{b_.at(nest_.frame.array(s.destination.operand),
                 s.rounds_totals() ? b_.CreateLShr(key, 1) : key),
           width_, s.rounds_totals() ? s.rounded : dtype_};
  Value* initial = b_.spread(totals_.start(), lanes_);
  if (s.start == Start::Given) {
    initial = in_vector(load(b_, to).real);
    // An empty segment leaves its row untouched, since another thread may be updating that.
    to.pointer =
        b_.unpredictable(b_.CreateIsNull(place.count), b_.local(initial->getType()), to.pointer);
  }
  llvm::AllocaInst* total = b_.local(initial->getType());
  const auto exactly = [&] {
    b_.set(total, total_of(rows, place, initial, [&](Value* before, Value* terms) {
             return totals_.combined(before, terms);
           }));
  };
  if (row_of(s.combine).compares && is_real(dtype_)) {
    HopefulExtreme extreme(b_, s.combine, initial);
    b_.set(total, total_of(rows, place, initial, [&](Value* before, Value* terms) {
             return extreme.combined(before, terms);
           }));
    b_.when(extreme.is_in_doubt(b_.get(total)), exactly, Odds::Unlikely);
  } else {
    exactly();
  }
  const Number result = cast(b_, {finished(b_.get(total), place.count)}, dtype_, to.dtype);
  store(b_, to, {b_.some_lanes(result.real, 0, width_)});
}

}  // namespace indexjit::cpu
