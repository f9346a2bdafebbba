#include "compiler/llvm/members.h"

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// A row that the registers can't hold is reduced in parts, over this many positions. That many
/// rows are being read at once, and stay in the cache until their last columns have had their turn.
constexpr int kBlock = 8;
/// Twice as many rows of up to this size still fit L1, beside those that are being prefetched.
constexpr int kMaxLongBlockRowBytes = 1024;

int block_length(const Nest& nest) {
  const Argument& width = nest.statement.extents.back();
  const std::int64_t row_bytes = width.value * total_size(nest);
  return width.baked() && row_bytes <= kMaxLongBlockRowBytes ? 2 * kBlock : kBlock;
}

/// Rows this wide come faster from memory if a few are read side by side, in small steps.
constexpr int kMinFarRowBytes = 2048;
constexpr int kMostSideBySide = 4;

/// Whether it has such rows; null if it never does, or their code is too long to repeat.
Value* has_far_wide_rows(Nest& nest) {
  const auto& s = nest.statement;
  if (s.extents.back().baked() || s.head >= 0 || row_of(s.combine).compares || nest.unroll() == 1 ||
      nest.natural_lanes() == 1 || !nest.program.fetches_by(Fetch::Type::Rows) ||
      nest.program.fetches_by(Fetch::Type::Crosswise))
    return nullptr;
  Builder& b = nest.b;
  const auto [first, last] = nest.band();
  return b.CreateAnd(
      b.CreateICmpSGE(b.CreateSub(last, first), b.word(kMinFarRowBytes / s.destination.dtype.size)),
      b.CreateICmpSGE(nest.frame.job_word(offsetof(Job, facts.fetch_depth)), b.word(kFarDepth)));
}

}  // namespace

bool streams_totals(const Nest& nest) {
  const auto& [operand, dtype, form] = nest.statement.destination;
  return nest.program.has_row && nest.statement.start != Start::Given && !dtype.swapped &&
         form.coefficient(nest.program.row_axis()).is(dtype.size);
}

Members::Members(Nest& nest, const Span& stretch, Value* end)
    : nest_(nest),
      b_(nest.b),
      totals_(nest),
      stretch_(stretch),
      end_(end),
      dtype_(accumulator(nest.statement.destination.dtype)),
      axis_(nest.program.position_axis()),
      spread_(Spread::of(nest)),
      maths_(!spread_ && (nest.program.has_row || nest.program.summing != Summing::InVectors)
                 ? Maths::of(nest)
                 : std::nullopt),
      tabled_from_(b_.variable(stretch.first)),
      tabled_to_(b_.variable(stretch.first)) {
  if (!spread_) return;
  if (nest.program.has_row) terms_ = spread_->new_table(dtype_);
  for (const AxisSet axes : nest.frame.axes) spread_nodes_.push_back(axes != 0);
  spread_nodes_[nest.statement.value] = false;
  nest.hidden_nodes = static_cast<int>(std::ranges::count_if(
      nest.frame.axes, [](AxisSet axes) { return (axes & ~kSegmentAxis) != 0; }));
}

/// The last vector of a row that vectors don't fill would touch a line that is on its way out.
Value* Members::may_stream(const Place& place) {
  Value* odd = b_.CreateAnd(b_.CreatePtrToInt(place.pointer, b_.getInt64Ty()), kCacheLine - 1);
  if (nest_.program.banded && nest_.statement.head < 0) {
    Value* width = nest_.frame.extent(nest_.program.row_axis());
    odd = b_.CreateOr(odd, b_.CreateAnd(width, nest_.natural_lanes() - 1));
  }
  return b_.CreateAnd(nest_.has_traffic(Traffic::Streamed), b_.CreateIsNull(odd));
}

void Members::reduce_columns(const Rows& rows, const Pass& pass,
                             llvm::function_ref<void(Body)> for_each_position) {
  const std::vector<Columns>& parts = pass.parts;
  if (rows.to.later_row != nullptr) {
    Scope later(nest_.frame);
    later.later_rows = {{-1, rows.to.later_row, b_.word(dtype_.size), dtype_.size, b_.usual_keep}};
    prefetch(later, pass);
  }
  const auto start = [&] {
    for (const Columns& part : parts) {
      if (rows.to.initial != nullptr)
        b_.set(part.total, b_.spread(rows.to.initial, part.place.lanes));
    }
    b_.when(rows.to.initial != nullptr ? b_.CreateICmpNE(rows.first, rows.span.first) : nullptr,
            [&] {
              for (const Columns& part : parts)
                b_.set(part.total, load(b_, part.place, pass.active).real);
            });
  };
  const auto take_terms = [&](Totals::Join join) {
    for_each_position([&](const Scope& position) {
      prefetch(position, pass);
      prefetch_elements(position, pass);
      for (const auto& [at, head, place, total] : parts) {
        const Scope own = head != nullptr ? position.enter_head(head) : position;
        Value* terms =
            totals_.terms(own.bind(nest_.program.row_axis(), at, place.lanes, pass.active));
        b_.set(total, join(b_.get(total), terms));
      }
    });
  };
  std::vector<llvm::AllocaInst*> totals;
  totals.reserve(parts.size());
  for (const Columns& part : parts) totals.push_back(part.total);
  totals_.reduce_into(totals, start, take_terms);
  store_totals(rows, pass);
}

void Members::prefetch(const Scope& position, const Pass& pass) {
  (pass.has_next ? prefetch_columns : prefetch_all_columns)(b_, position, pass.first, pass.lanes);
}

void Members::prefetch_elements(const Scope& position, const Pass& pass) {
  Prefetcher prefetcher(nest_.frame, false, nest_.program.row_axis());
  if (!prefetcher.looks_ahead()) return;
  b_.when(b_.CreateNot(nest_.has_traffic(Traffic::Cached)), [&] {
    const Outlook outlook = prefetcher.outlook(position, nest_.band().last, prefetcher.lookahead());
    for (const Columns& part : pass.parts) prefetcher.ahead_of(outlook, part.first, true);
  });
}

void Members::store_totals(const Rows& rows, const Pass& pass) {
  const std::vector<Columns>& parts = pass.parts;
  Value* ends = b_.CreateICmpEQ(rows.last, rows.span.last);
  if (nest_.statement.finish == Finish::Average) {
    b_.when(b_.CreateAnd(ends, b_.CreateICmpSGT(rows.to.length, b_.word(1))), [&] {
      for (const Columns& part : parts)
        b_.set(part.total, totals_.divided(b_.get(part.total), rows.to.length));
    });
  }
  const auto store_as = [&](DType dtype, Value* streams) {
    std::vector<Place> places;
    std::vector<Value*> values;
    for (const auto& [at, head, place, total] : parts) {
      places.push_back(dtype == dtype_
                           ? place
                           : Place{b_.at(rows.to.halves, b_.CreateShl(at, 1)), place.lanes, dtype});
      values.push_back(cast(b_, {b_.get(total)}, dtype_, dtype).real);
    }
    store_or_stream(places, values, pass.active, streams);
  };
  if (nest_.statement.rounds_totals()) {
    return b_.either(
        b_.CreateAnd(ends, rows.to.is_whole),
        [&] { store_as(nest_.statement.rounded, b_.getTrue()); },
        [&] { store_as(dtype_, nullptr); }, Odds::Likely);
  }
  Value* once = b_.CreateAnd(b_.CreateICmpEQ(rows.first, rows.span.first), ends);
  store_as(dtype_, rows.to.initial != nullptr ? once : nullptr);
}

void Members::store_or_stream(const std::vector<Place>& places, const std::vector<Value*>& values,
                              Value* active, Value* may) {
  const auto keep = [&] {
    for (const auto& [place, value] : llvm::zip(places, values)) store(b_, place, {value}, active);
  };
  const auto fills_lines = [](const Place& place) {
    return place.lanes * place.dtype.size % kCacheLine == 0;
  };
  if (may == nullptr || active != nullptr || !streams_totals(nest_) ||
      !std::ranges::all_of(places, fills_lines))
    return keep();
  b_.either(
      b_.CreateAnd(may, may_stream(places[0])),
      [&] {
        for (const auto& [place, value] : llvm::zip(places, values))
          stream(b_, place.pointer, value);
      },
      keep);
}

void Members::in_passes(const Rows& rows) {
  for_each_pass(nest_, rows.to.row, [&](const Pass& pass) {
    reduce_columns(rows, pass,
                   [&](Body body) { one_by_one(rows.span, rows.first, rows.last, body); });
  });
}

Value* Members::side_by_side(const Rows& rows, int count) {
  Prefetcher prefetcher(nest_.frame, false, axis_);
  Value* ahead = b_.larger(prefetcher.lookahead(), b_.word(count));
  const Outlook outlook = prefetcher.outlook(rows.span.outer, rows.span.last, ahead);
  std::vector<Scope> positions;
  for (int each = 0; each < count; ++each) {
    Value* at = b_.CreateNSWAdd(rows.first, b_.word(each));
    prefetcher.ahead_of(outlook, at, true);
    positions.push_back(rows.span.outer.bind(axis_, at));
    positions.back().later_rows = prefetcher.take_later_rows();
  }
  return for_each_few_lines(nest_, rows.to.row, [&](const Pass& pass) {
    reduce_columns(rows, pass, [&](Body body) { std::ranges::for_each(positions, body); });
  });
}

void Members::reduce_rows(const Span& span, Target to) {
  if (nest_.statement.finish != Finish::None)
    to.initial = b_.without_branch(b_.CreateIsNull(to.length), totals_.of_empty(), to.initial);
  const auto rows = [&](Value* first, Value* last) { return Rows{span, first, last, to}; };
  if (holds_whole_row(nest_)) return in_passes(rows(span.first, span.last));
  Value* far = maths_ || spread_ ? nullptr : has_far_wide_rows(nest_);
  Value* block = b_.word(block_length(nest_));
  if (far != nullptr) {
    // Shorter ones would lose more by storing their totals twice.
    Value* fills_block = b_.CreateICmpSGE(b_.CreateSub(span.last, span.first), block);
    block = b_.CreateSelect(b_.CreateAnd(far, fills_block), b_.word(kMostSideBySide), block);
  }
  // An empty segment takes one turn too, which stores its start.
  llvm::AllocaInst* next = b_.variable(span.first);
  Value* end = b_.larger(span.last, b_.CreateAdd(span.first, b_.word(1)));
  b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(next), end); },
                [&] {
                  Value* first = b_.get(next);
                  b_.increase(next, block);
                  const Rows some = rows(first, b_.smaller(b_.get(next), span.last));
                  if (far == nullptr) return in_passes(some);
                  llvm::AllocaInst* column = b_.variable(nest_.band().first);
                  for (const int count : {2, kMostSideBySide}) {
                    b_.when(b_.CreateAnd(far, b_.CreateICmpEQ(b_.CreateSub(some.last, first),
                                                              b_.word(count))),
                            [&] { b_.set(column, side_by_side(some, count)); });
                  }
                  nest_.block = Band{b_.get(column), nest_.band().last};
                  in_passes(some);
                  nest_.block.reset();
                });
}

Scope Members::with_table(const Scope& outer, Value* first, Value* last) {
  if (!maths_) return outer;
  return outer.with_table(maths_->tabulate({stretch_.outer, first, last, stretch_.origin}));
}

int Members::tabled_positions() const {
  return spread_ ? spread_->positions() : maths_->positions();
}

Table Members::table_for(const Span& span, Value* first, Value* last) {
  const auto refill = [&] {
    Value* stop = b_.smaller(b_.CreateAdd(first, b_.word(tabled_positions())), end_);
    const Span block{stretch_.outer, first, stop, stretch_.origin};
    if (spread_) {
      spread_->store_terms(block, span.outer.cell(nest_.program.walked).number.real, terms_);
    } else {
      maths_->tabulate(block);
    }
    b_.set(tabled_from_, first);
    b_.set(tabled_to_, stop);
  };
  b_.when(b_.CreateOr(b_.CreateICmpSLT(first, b_.get(tabled_from_)),
                      b_.CreateICmpSGT(last, b_.get(tabled_to_))),
          refill, Odds::Unlikely);
  if (maths_) return maths_->table_from(b_.get(tabled_from_));
  const std::int64_t width = nest_.statement.extents.back().value;
  Value* shift = b_.opaque(b_.CreateMul(b_.get(tabled_from_), b_.word(-width * dtype_.size)));
  const int value = nest_.statement.value;
  return {value, value, &spread_nodes_, b_.at(terms_, shift), static_cast<int>(width)};
}

void Members::one_by_one(const Span& span, Value* first, Value* last, Body body) {
  if (!maths_ && !spread_) return one_by_one(span.outer, first, last, span.last, body);
  b_.loop(first, last, tabled_positions(), [&](Value* from) {
    Value* to = b_.smaller(b_.CreateAdd(from, b_.word(tabled_positions())), last);
    one_by_one(span.outer.with_table(table_for(span, from, to)), from, to, span.last, body);
  });
}

void Members::one_by_one(const Scope& outer, Value* first, Value* last, Value* end, Body body) {
  Prefetcher prefetcher(nest_.frame, false, axis_);
  Value* ahead = prefetcher.lookahead();
  // A block's rows are read side by side, so each prefetches for one of a later block.
  if (!holds_whole_row(nest_)) ahead = b_.larger(ahead, b_.CreateSub(last, first));
  const bool streams = nest_.program.has_row && !spread_;
  const Outlook outlook = prefetcher.outlook(outer, end, ahead);
  prefetcher.along(outlook, first, last, true, [&](Value* at) {
    if (streams) prefetcher.row_streams(outer, b_.CreateAdd(at, ahead));
    Scope position = outer.seldom_negative().bind(axis_, at);
    position.later_rows = prefetcher.take_later_rows();
    body(position);
  });
}

}  // namespace indexjit::cpu
