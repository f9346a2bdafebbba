#include "compiler/llvm/members.h"

#include "compiler/llvm/hopeful_extreme.h"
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
  const std::int64_t row_bytes = width.value * nest.statement.destination.dtype.size;
  return width.baked() && row_bytes <= kMaxLongBlockRowBytes ? 2 * kBlock : kBlock;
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
      dtype_(nest.statement.destination.dtype),
      axis_(nest.program.position_axis()),
      maths_(nest.program.has_row || nest.program.summing != Summing::InVectors ? Maths::of(nest)
                                                                                : std::nullopt),
      tabled_from_(b_.variable(stretch.first)),
      tabled_to_(b_.variable(stretch.first)) {}

void Members::reduce_into(const std::vector<Columns>& parts, Block start,
                          llvm::function_ref<void(Join)> take_terms) {
  start();
  const auto exactly = [&] {
    take_terms([&](Value* total, Value* terms) { return totals_.combined(total, terms); });
  };
  const Combine how = nest_.statement.combine;
  if (!row_of(how).compares || !is_real(dtype_) || is_long(nest_.statement)) return exactly();
  const auto all = [&] {
    std::vector<Value*> values;
    values.reserve(parts.size());
    for (const Columns& part : parts) values.push_back(b_.get(part.total));
    return values;
  };
  HopefulExtreme extreme(b_, how, all());
  take_terms([&](Value* total, Value* terms) { return extreme.combined(total, terms); });
  const auto again = [&] {
    start();
    exactly();
  };
  b_.when(extreme.is_in_doubt(all()), again, Odds::Unlikely);
}

bool Members::fills_lines(const std::vector<Columns>& parts) const {
  return streams_totals(nest_) && std::ranges::all_of(parts, [&](const Columns& part) {
           return part.place.lanes * dtype_.size % kCacheLine == 0;
         });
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

void Members::reduce_rows(const Span& span, Value* row, Value* initial, Value* length,
                          Value* later_row) {
  const Finish finish = nest_.statement.finish;
  if (finish != Finish::None)
    initial = b_.without_branch(b_.CreateIsNull(length), totals_.of_empty(), initial);
  const auto in_chunks = [&](Value* first, Value* last) {
    const auto pass = [&](const std::vector<Columns>& parts, Value* column, int lanes,
                          Value* active) {
      if (later_row != nullptr) {
        Scope later(nest_.frame);
        later.later_rows = {{-1, later_row, b_.word(dtype_.size), dtype_.size}};
        prefetch_all_columns(b_, later, column, lanes);
      }
      const auto start = [&] {
        for (const Columns& part : parts) {
          if (initial != nullptr) b_.set(part.total, b_.spread(initial, part.place.lanes));
        }
        b_.when(initial != nullptr ? b_.CreateICmpNE(first, span.first) : nullptr, [&] {
          for (const Columns& part : parts) b_.set(part.total, load(b_, part.place, active).real);
        });
      };
      const auto take_terms = [&](Join join) {
        one_by_one(span, first, last, [&](const Scope& position) {
          prefetch_all_columns(b_, position, column, lanes);
          for (const auto& [at, head, place, total] : parts) {
            const Scope own = head != nullptr ? position.enter_head(head) : position;
            Value* terms =
                totals_.terms(own.bind(nest_.program.row_axis(), at, place.lanes, active));
            b_.set(total, join(b_.get(total), terms));
          }
        });
      };
      reduce_into(parts, start, take_terms);
      if (finish == Finish::Average) {
        b_.when(
            b_.CreateAnd(b_.CreateICmpEQ(last, span.last), b_.CreateICmpSGT(length, b_.word(1))),
            [&] {
              for (const Columns& part : parts)
                b_.set(part.total, totals_.divided(b_.get(part.total), length));
            });
      }
      const auto keep = [&] {
        for (const Columns& part : parts) store(b_, part.place, {b_.get(part.total)}, active);
      };
      if (initial == nullptr || active != nullptr || !fills_lines(parts)) return keep();
      Value* once =
          b_.CreateAnd(b_.CreateICmpEQ(first, span.first), b_.CreateICmpEQ(last, span.last));
      b_.either(
          b_.CreateAnd(once, may_stream(parts[0].place)),
          [&] {
            for (const Columns& part : parts) stream(b_, part.place.pointer, b_.get(part.total));
          },
          keep);
    };
    for_each_pass(nest_, row, pass);
  };
  if (holds_whole_row(nest_)) return in_chunks(span.first, span.last);
  // An empty segment takes one turn too, which stores its start.
  const int block = block_length(nest_);
  b_.loop(span.first, b_.larger(span.last, b_.CreateAdd(span.first, b_.word(1))), block,
          [&](Value* first) {
            in_chunks(first, b_.smaller(b_.CreateAdd(first, b_.word(block)), span.last));
          });
}

Scope Members::with_table(const Scope& outer, Value* first, Value* last) {
  if (!maths_) return outer;
  return outer.with_table(maths_->tabulate({stretch_.outer, first, last, stretch_.origin}));
}

Table Members::table_for(Value* first, Value* last) {
  const auto refill = [&] {
    Value* stop = b_.smaller(b_.CreateAdd(first, b_.word(maths_->positions())), end_);
    maths_->tabulate({stretch_.outer, first, stop, stretch_.origin});
    b_.set(tabled_from_, first);
    b_.set(tabled_to_, stop);
  };
  b_.when(b_.CreateOr(b_.CreateICmpSLT(first, b_.get(tabled_from_)),
                      b_.CreateICmpSGT(last, b_.get(tabled_to_))),
          refill, Odds::Unlikely);
  return maths_->table_from(b_.get(tabled_from_));
}

void Members::one_by_one(const Span& span, Value* first, Value* last, Body body) {
  if (!maths_) return one_by_one(span.outer, first, last, span.last, body);
  b_.loop(first, last, maths_->positions(), [&](Value* from) {
    Value* to = b_.smaller(b_.CreateAdd(from, b_.word(maths_->positions())), last);
    one_by_one(span.outer.with_table(table_for(from, to)), from, to, span.last, body);
  });
}

void Members::one_by_one(const Scope& outer, Value* first, Value* last, Value* end, Body body) {
  Prefetcher prefetcher(nest_.frame, false, axis_);
  Value* ahead = prefetcher.lookahead();
  // A block's rows are read side by side, so each prefetches for one of a later block.
  if (!holds_whole_row(nest_)) ahead = b_.larger(ahead, b_.CreateSub(last, first));
  // The hardware follows the few wide rows of a block better by itself.
  const bool streams = nest_.program.has_row && !nest_.program.banded;
  const Outlook outlook = prefetcher.outlook(outer, end, ahead);
  b_.loop(first, last, 1, [&](Value* at) {
    prefetcher.ahead_of(outlook, at, true);
    if (streams) prefetcher.row_streams(outer, b_.CreateAdd(at, ahead));
    Scope position = outer.bind(axis_, at);
    position.later_rows = prefetcher.take_later_rows();
    body(position);
  });
}

}  // namespace indexjit::cpu
