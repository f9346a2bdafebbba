// The segmented loop: takes one segment at a time, keeps its totals in registers, and stores them
// once. It serves offsets, prepared groupings and dense axes alike.
#include "compiler/llvm/members.h"
#include "compiler/llvm/offsets.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/segment_terms.h"
#include "compiler/llvm/short_rows.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {
namespace {

/// Bytes. Short segments store their totals faster than the hardware fetches the lines for those.
constexpr int kTotalsAhead = 2048;
/// With a higher mean length, too few groups of `kSegmentsTogether` are short throughout.
constexpr int kMostMeanLengthTogether = 12;
/// Each segment that would have fitted all the lanes costs two mispredicted branches with half.
/// More of them are put up with where those lanes take four registers or more.
constexpr int kMostSampledLosers = 2, kMostLosersOfWideLanes = 12;

/// Reduces the segments of one stretch of the position axis.
class Reduction {
 public:
  /// No segment has positions from `end` on.
  Reduction(Nest& nest, const Span& stretch, Value* end)
      : nest_(nest),
        b_(nest.b),
        totals_(nest),
        dtype_(nest.statement.destination.dtype),
        axis_(nest.program.position_axis()),
        members_(nest, stretch, end),
        terms_(nest, members_, stretch, end) {}

  /// The part of a segment that an earlier piece began goes to the log. The driver finishes its
  /// total, as it does where the segment `goes_on`.
  void of(const Span& segment, Value* key, Value* goes_on) {
    Frame& frame = nest_.frame;
    Prefetcher(frame, false, axis_).later_spans(segment.outer);
    const Start start = nest_.statement.start;
    Value* array = frame.array(nest_.statement.destination.operand);
    const bool rounds = nest_.statement.rounds_totals();
    llvm::AllocaInst* row = b_.variable(
        rounds ? frame.piece_pointer(offsetof(SegmentPiece, unfinished)) : b_.at(array, key));
    llvm::AllocaInst* initial = b_.variable(totals_.start());
    const auto log = [&] {
      b_.CreateStore(key, frame.piece_pointer(offsetof(Piece, keys)));
      b_.set(row, frame.piece_pointer(offsetof(SegmentPiece, totals)));
      b_.set(initial, totals_.nothing());
    };
    Value* shared = b_.CreateICmpSLT(b_.CreateAdd(segment.origin, segment.first),
                                     frame.piece_word(offsetof(SegmentPiece, shared_end)));
    b_.when(shared, log, Odds::Unlikely);
    Value* is_whole = b_.CreateNot(b_.CreateOr(shared, goes_on));
    // A length of 1 leaves a total as it is.
    Value* length =
        b_.CreateSelect(is_whole, b_.CreateSub(segment.last, segment.first), b_.word(1));
    Value* from = start == Start::Zero       ? b_.get(initial)
                  : start == Start::Identity ? totals_.nothing()
                                             : nullptr;
    if (!nest_.program.has_row) return of_elements(segment, b_.get(row), from, length);
    members_.reduce_rows(segment, {.row = b_.get(row),
                                   .initial = from,
                                   .length = length,
                                   .halves = rounds ? b_.at(array, b_.CreateLShr(key, 1)) : nullptr,
                                   .is_whole = is_whole});
  }

  Members& members() { return members_; }
  SegmentTerms& terms() { return terms_; }

  /// Whether `of_short` can be used.
  [[nodiscard]] bool has_short_way() const { return nest_.program.summing != Summing::InOrder; }
  /// Whether `of_short` can take several segments, and their code is short enough to repeat.
  [[nodiscard]] bool takes_short_together() const {
    return nest_.unroll() > 1 &&
           nest_.statement.destination.form.lookups[0].coefficient.is(dtype_.size);
  }
  /// Does what `of` would for such segments, which begin at `key`, in far fewer steps.
  void of_short(std::span<const Offsets::Short> segments, llvm::ArrayRef<Value*> terms,
                Value* key) {
    const auto count = static_cast<int>(segments.size());
    Value* lengths = segments[0].count;
    if (count > 1) {
      lengths = llvm::PoisonValue::get(Builder::widened(b_.getInt32Ty(), count));
      for (int at = 0; at < count; ++at) {
        Value* length = b_.CreateTrunc(segments[at].count, b_.getInt32Ty());
        lengths = b_.CreateInsertElement(lengths, length, at);
      }
    }
    Value* address = b_.at(nest_.frame.array(nest_.statement.destination.operand), key);
    b_.prefetch(b_.at(address, b_.word(kTotalsAhead)));
    Value* totals = totals_.of_each(terms, totals_.start());
    if (nest_.statement.start != Start::Given)
      return store(b_, {address, count, dtype_}, {totals_.finished(totals, lengths)});
    // The element of an empty segment isn't written, since another thread may be updating it.
    for (int at = 0; at < count; ++at) {
      update_or_discard(b_, nest_.statement.combine,
                        {b_.at(address, b_.word(std::int64_t{at} * dtype_.size)), 1, dtype_},
                        {count == 1 ? totals : b_.CreateExtractElement(totals, at)},
                        b_.CreateIsNotNull(segments[at].count));
    }
  }

 private:
  void of_elements(const Span& span, Value* address, Value* initial, Value* length) {
    const Place place{address, 1, dtype_};
    if (initial == nullptr) initial = load(b_, place).real;
    if (nest_.program.summing == Summing::InOrder) {
      llvm::AllocaInst* total = b_.variable(initial);
      members_.one_by_one(span, span.first, span.last, [&](const Scope& point) {
        b_.set(total, totals_.combined(b_.get(total), totals_.terms(point)));
      });
      return store(b_, place, {totals_.finished(b_.get(total), length)});
    }
    Value* sum =
        totals_.in_lanes(span.first, span.last, [&](Value* at) { return terms_.from(span, at); });
    store(b_, place, {totals_.finished(totals_.combined(initial, sum), length)});
  }

  Nest& nest_;
  Builder& b_;
  Totals totals_;
  DType dtype_;
  int axis_;
  Members members_;
  SegmentTerms terms_;
};

/// Whether an index that depends on the segment can be bad. That of an empty one doesn't count.
bool can_fail_by_segment(const Frame& frame) {
  for (std::size_t id = 0; id < frame.axes.size(); ++id) {
    if (frame.statement.nodes[id].can_fail() && (frame.axes[id] & kSegmentAxis) != 0) return true;
  }
  return false;
}

void reduce_ragged(Nest& nest, const Span& stretch) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  std::vector<bool> key_nodes(nest.statement.nodes.size());
  key_nodes[nest.statement.destination.form.lookups[0].id] = true;
  Offsets offsets(frame, nest.program.walked);
  Value* end = b.smaller(stretch.last, offsets.end());
  Reduction reduction(nest, stretch, end);
  const bool starts = nest.statement.start != Start::Given;
  Value* extent = frame.extent(nest.program.position_axis());
  const auto entered = [&](Value* segment, Value* has_members) {
    return stretch.outer.enter_segment(
        {{segment}, can_fail_by_segment(frame) ? has_members : nullptr});
  };
  const auto key_of = [&](Value* segment) {
    return stretch.outer.only(key_nodes).enter_segment({{segment}}).key();
  };
  const auto reduce_short = [&](std::span<const Offsets::Short> segments, int lanes) {
    llvm::SmallVector<Value*> terms;
    for (const Offsets::Short& each : segments) {
      // Tiny ones share their cache lines, so not each of them prefetches.
      terms.push_back(
          reduction.terms().of_short(entered(each.number, b.CreateIsNotNull(each.count)), each,
                                     lanes, terms.empty() || lanes == kRunLanes));
    }
    reduction.of_short(segments, terms, key_of(segments[0].number));
  };
  const auto averages_at_most = [&](int length) {
    return b.CreateICmpSLE(b.CreateSDiv(extent, b.word(length)), offsets.size());
  };
  const auto pass_short = [&](int lanes) {
    const auto pass = [&](int together) {
      offsets.pass_short_segments(b.word(lanes), together, reduction.terms().stop(kRunLanes),
                                  [&](auto segments) { reduce_short(segments, lanes); });
    };
    if (reduction.takes_short_together()) {
      Value* pays = lanes == kRunLanes ? averages_at_most(kMostMeanLengthTogether) : nullptr;
      b.when(pays, [&] { pass(kSegmentsTogether); }, Odds::Unlikely);
    }
    pass(1);
  };
  // Half the lanes do if most segments fit them. The others would only hold the identity.
  llvm::AllocaInst* tiny = b.variable(b.getFalse());
  if (reduction.has_short_way()) {
    b.when(averages_at_most(kRunLanes / 2), [&] {
      // Those that fit neither take the long way anyway.
      Value* losers =
          b.CreateSub(offsets.sampled_over(kRunLanes / 2), offsets.sampled_over(kRunLanes));
      const bool wide = kRunLanes * std::int64_t{nest.statement.destination.dtype.size} >=
                        4L * b.features.vector_bytes;
      b.set(tiny,
            b.CreateICmpSLE(losers, b.word(wide ? kMostLosersOfWideLanes : kMostSampledLosers)));
    });
  }
  const auto pass_either_short = [&] {
    if (reduction.has_short_way())
      b.either(b.get(tiny), [&] { pass_short(kRunLanes / 2); }, [&] { pass_short(kRunLanes); });
  };
  const auto reduce_uneven = [&](std::span<const Offsets::Short> segments) {
    std::vector<Scope> scopes;
    for (const Offsets::Short& each : segments)
      scopes.push_back(entered(each.number, b.CreateIsNotNull(each.count)));
    reduction.of_short(segments, reduction.terms().side_by_side(scopes, segments),
                       key_of(segments[0].number));
  };
  const auto pass_uneven = [&] {
    offsets.pass_short_segments(b.word(kMostUnevenLength), kSegmentsTogether,
                                reduction.terms().stop(kMostUnevenLength), reduce_uneven);
  };
  std::optional<ShortRows> short_rows =
      ShortRows::of(nest, reduction.members(), {stretch.outer, stretch.first, end, stretch.origin});
  const auto pass_short_rows = [&] {
    offsets.pass_short_segments(short_rows->reach(), 1, short_rows->stop(), [&](auto segments) {
      const Offsets::Short& own = segments[0];
      short_rows->reduce(entered(own.number, b.CreateIsNotNull(own.count)), own,
                         key_of(own.number));
    });
  };
  offsets.for_each_segment(
      stretch.first, stretch.last, extent, [&](Value* segment, Value* first, Value* last) {
        Value* has_members = b.CreateICmpSLT(first, last);
        b.when(starts ? nullptr : has_members, [&] {
          reduction.of(
              {entered(segment, starts ? has_members : nullptr), first, last, stretch.origin},
              key_of(segment), offsets.goes_on(last));
        });
        if (reduction.terms().can_go_side_by_side() && reduction.takes_short_together()) {
          b.either(b.CreateIsNotNull(reduction.terms().reach()), pass_uneven, pass_either_short);
        } else {
          pass_either_short();
        }
        if (short_rows) b.when(b.CreateIsNotNull(short_rows->reach()), pass_short_rows);
      });
}

}  // namespace

Value* emit_segments(Nest& nest) {
  nest.for_each_stretch(Scope(nest.frame), [&](const Span& stretch) {
    if (nest.program.walked >= 0) return reduce_ragged(nest, stretch);
    Value* goes_on =
        nest.b.CreateICmpSLT(stretch.last, nest.frame.extent(nest.program.position_axis()));
    Reduction(nest, stretch, stretch.last).of(stretch, stretch.outer.key(), goes_on);
  });
  if (streams_totals(nest))
    nest.b.when(nest.has_traffic(Traffic::Streamed), [&] { finish_streaming(nest.b); });
  return nest.b.word(0);
}

}  // namespace indexjit::cpu
