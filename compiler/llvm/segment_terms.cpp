#include "compiler/llvm/segment_terms.h"

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Terms that are worked out ahead of their segments: many for each loop's start, and all in L1.
/// Uneven segments leave their own loop for each refill, which takes more to repay.
constexpr int kBufferedTerms = 256, kBufferedIfUneven = 1024;
static_assert(kBufferedIfUneven <= Maths::kValues);
/// Where a segment's lanes take more registers, the idle ones cost what the branches would.
constexpr int kMostRegistersSideBySide = 2;

}  // namespace

SegmentTerms::SegmentTerms(Nest& nest, Members& members, const Span& stretch, Value* end)
    : nest_(nest),
      b_(nest.b),
      members_(members),
      totals_(nest),
      stretch_(stretch),
      end_(end),
      dtype_(nest.statement.destination.dtype),
      axis_(nest.program.position_axis()),
      buffered_from_(b_.variable(stretch.first)),
      buffered_to_(b_.variable(stretch.first)),
      buffer_(new_buffer()) {}

Value* SegmentTerms::new_buffer() {
  const bool uneven = can_go_side_by_side();
  const int overrun = uneven ? kMostUnevenLength : kRunLanes;
  if (members_.spread() != nullptr) return members_.spread()->new_table(dtype_, overrun);
  return b_.local(part_type(b_, dtype_), (uneven ? kBufferedIfUneven : kBufferedTerms) + overrun);
}

Value* SegmentTerms::from(const Span& segment, Value* at) {
  if (!buffers()) {
    // Reads past the segment's end as far as the axis goes, since plain loads beat masked ones.
    Prefetcher(nest_.frame, false, axis_).streams(segment.outer, at, kRunLanes);
    return totals_.lanes_of_terms(segment.outer, axis_, at);
  }
  Value* needed = b_.smaller(b_.CreateAdd(at, b_.word(kRunLanes)), segment.last);
  b_.when(b_.CreateICmpSGT(needed, b_.get(buffered_to_)), [&] { refill(segment.outer, at); });
  return ready(segment.outer, at, kRunLanes, 0);
}

Value* SegmentTerms::stop(int most) {
  if (buffers()) return b_.get(buffered_to_);
  return b_.smaller(stretch_.last, b_.CreateSub(nest_.frame.extent(axis_), b_.word(most)));
}

Value* SegmentTerms::ready(const Scope& segment, Value* at, int lanes, int fetched) {
  if (buffers()) {
    // Frozen, since the last lanes may never have been written.
    return b_.CreateFreeze(
        load(b_, {slot(b_.CreateSub(at, b_.get(buffered_from_))), lanes, dtype_}).real);
  }
  if (fetched > 0) Prefetcher(nest_.frame, false, axis_).streams(segment, at, fetched);
  return totals_.terms(segment.bind(axis_, at, lanes));
}

Value* SegmentTerms::of_short(const Scope& segment, const Offsets::Short& place, int lanes,
                              bool fetches) {
  Prefetcher(nest_.frame, false, axis_).later_spans(segment);
  return totals_.only_first(place.count, ready(segment, place.first, lanes, fetches ? 1 : 0),
                            totals_.start());
}

bool SegmentTerms::can_go_side_by_side() const {
  return nest_.program.uneven_segments && kRunLanes * static_cast<int>(dtype_.size) <=
                                              kMostRegistersSideBySide * b_.features.vector_bytes;
}

Value* SegmentTerms::reach() { return nest_.frame.piece_word(offsetof(SegmentPiece, reach)); }

std::vector<Value*> SegmentTerms::side_by_side(std::span<const Scope> segments,
                                               std::span<const Offsets::Short> places) {
  Value* longest = reach();
  std::vector<llvm::AllocaInst*> sums;
  for (const auto& [segment, place] : llvm::zip(segments, places)) {
    Prefetcher(nest_.frame, false, axis_).later_spans(segment);
    longest = b_.larger(longest, place.count);
    sums.push_back(b_.variable(totals_.nothing(kRunLanes)));
  }
  // Compared in lanes as wide as the terms, so that the truths need no widening.
  const unsigned bits = std::max<unsigned>(dtype_.size * 8, 16);
  const auto in_lanes = [&](Value* word) {
    return b_.spread(b_.CreateTrunc(word, b_.getIntNTy(bits)), kRunLanes);
  };
  const auto start = [&] {
    for (llvm::AllocaInst* sum : sums) b_.set(sum, totals_.nothing(kRunLanes));
  };
  totals_.reduce_into(sums, start, [&](Totals::Join join) {
    b_.loop(b_.word(0), longest, kRunLanes, [&](Value* passed) {
      Value* ranks = b_.CreateAdd(in_lanes(passed), b_.iota(kRunLanes, bits));
      for (const auto& [segment, place, sum] : llvm::zip(segments, places, sums)) {
        Value* terms = ready(segment, b_.CreateAdd(place.first, passed), kRunLanes, kRunLanes);
        Value* inside = b_.CreateICmpSLT(ranks, in_lanes(place.count));
        b_.set(sum, join(b_.get(sum), b_.CreateSelect(inside, terms, totals_.nothing(kRunLanes))));
      }
    });
  });
  std::vector<Value*> lanes;
  lanes.reserve(sums.size());
  for (llvm::AllocaInst* sum : sums) lanes.push_back(b_.get(sum));
  return lanes;
}

void SegmentTerms::refill(const Scope& segment, Value* at) {
  Spread* spread = members_.spread();
  Value* count = b_.word(spread != nullptr ? spread->positions() : kBufferedTerms);
  if (spread == nullptr && can_go_side_by_side())
    count = b_.CreateSelect(b_.CreateIsNotNull(reach()), b_.word(kBufferedIfUneven), count);
  Value* stop = b_.smaller(b_.CreateAdd(at, count), end_);
  if (spread != nullptr) {
    spread->store_terms({stretch_.outer, at, stop, stretch_.origin},
                        segment.cell(nest_.program.walked).number.real, buffer_);
  } else {
    buffer_one_by_one(at, stop);
  }
  b_.set(buffered_from_, at);
  b_.set(buffered_to_, stop);
}

/// Terms with lookups are worked out one by one, in a loop that runs on through many segments.
void SegmentTerms::buffer_one_by_one(Value* at, Value* stop) {
  // The terms only ask whether they are in a segment, and not in which.
  const Scope member = stretch_.outer.enter_segment({{b_.word(0)}});
  Value* local = Prefetcher(nest_.frame, false, axis_).stays_near(member, at);
  Value* origin = slot(b_.opaque(b_.CreateNeg(at)));  // Or each term would subtract.
  nest_.for_each_position(
      {.outer = members_.with_table(member, at, stop),
       .first = at,
       .last = stop,
       .origin = stretch_.origin,
       .local = local,
       .takes_vectors = true},
      false, [&](const Scope& point) {
        store(b_,
              {b_.at(origin, b_.CreateMul(point.coordinate(axis_), b_.word(dtype_.size))),
               point.lanes(), dtype_},
              {totals_.terms(point)});
      });
}

Value* SegmentTerms::slot(Value* index) {
  return b_.at(buffer_, b_.CreateMul(index, b_.word(dtype_.size)));
}

}  // namespace indexjit::cpu
