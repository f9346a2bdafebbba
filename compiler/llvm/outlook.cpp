// The members of `Prefetcher` that decide how far to look ahead, and that look beyond a span.
#include <algorithm>
#include <bit>

#include "compiler/llvm/offsets.h"
#include "compiler/llvm/prefetch.h"

namespace indexjit::cpu {
namespace {

constexpr int kSegmentsAhead = 12;
/// The hardware takes over after so much of a segment.
constexpr int kSegmentStartBytes = 512;

}  // namespace

Value* Prefetcher::under_way(Value* bytes) {
  Value* all = b_.CreateMul(b_.word(program_.ahead.row_bytes),
                            frame_.job_word(offsetof(Job, facts.fetch_depth)));
  return b_.CreateAdd(b_.CreateUDiv(all, b_.CreateAdd(bytes, b_.word(2 * kCacheLine))), b_.word(1));
}

Value* Prefetcher::lookahead() {
  if (axis == frame_.statement.rank() - 1) return b_.word(program_.ahead.elements);
  for (const Target& target : targets_) {
    if (target.fetch.type == Fetch::Type::Window)
      return under_way(b_.CreateMul(frame_.extent(axis + 1), frame_.number(target.fetch.step)));
  }
  const auto has_columns = [&](const Target& target) {
    return !target.form.coefficient(program_.row_axis()).is(0);
  };
  if (has_narrow_rows() || std::ranges::none_of(targets_, has_columns)) {
    return b_.CreateMul(b_.word(program_.ahead.narrow_rows),
                        frame_.job_word(offsetof(Job, facts.fetch_depth)));
  }
  if (program_.tiled) return b_.word(kTilesAhead);
  const auto [first, last] = frame_.band();
  std::int64_t item = 1;
  for (const Target& target : targets_) {
    if (target.fetch.type == Fetch::Type::Rows && has_columns(target))
      item = std::max<std::int64_t>(item, target.dtype.size);
  }
  Value* bytes = b_.CreateMul(
      b_.CreateSub(last, first),
      b_.word(wants(Fetch::Type::Rows) ? item : frame_.statement.destination.dtype.size));
  if (program_.fetches_by(Fetch::Type::Crosswise))
    return b_.larger(under_way(bytes), b_.word(kTilesAhead));
  return under_way(bytes);
}

Scope Prefetcher::later_pass(const Scope& outer, Value* passes) {
  Scope later = Scope(frame_).speculative(true).only(no_nodes_);
  for (int level = 0; level < axis; ++level) {
    Value* at = outer.coordinate(level);
    if (level == axis - 1 && passes != nullptr)
      at = b_.smaller(b_.CreateAdd(at, passes), b_.CreateSub(frame_.extent(level), b_.word(1)));
    later = later.bind(level, at);
  }
  return later;
}

Value* Prefetcher::passes_for(Value* points) {
  Value* extent = b_.larger(frame_.extent(axis), b_.word(1));
  return b_.CreateAdd(b_.CreateUDiv(b_.CreateSub(points, b_.word(1)), extent), b_.word(1));
}

Outlook Prefetcher::outlook(const Scope& outer, Value* last, Value* distance) {
  Value* extent = frame_.extent(axis);
  std::vector<Scope> outers(links(), outer);
  const auto ends_with_segment = [](const Target& target) {
    return target.fetch.by_segment && target.fetch.type != Fetch::Type::Demand;
  };
  if (axis == program_.position_axis() && std::ranges::any_of(targets_, ends_with_segment))
    return {outers, distance, last};
  if (axis == 0 || outer.coordinate(axis - 1) == nullptr || !looks_ahead())
    return {outers, distance, extent};
  if ((program_.short_axes & axis_bit(axis)) != 0) {
    for (int link = 0; link < links(); ++link) {
      const std::vector<bool> wanted =
          address_nodes([&](const Target& each) { return is_in_link(each, link); });
      Value* passes = b_.CreateMul(passes_for(distance), b_.word(link + 1));
      outers[link] = later_pass(outer, passes).only(wanted).bind_none().only(no_nodes_);
    }
    return {outers, b_.word(0), extent};
  }
  if ((program_.runs_on & axis_bit(axis)) == 0) return {outers, distance, extent};
  Value* passes = b_.CreateSub(frame_.extent(axis - 1), outer.coordinate(axis - 1));
  return {outers, distance, b_.CreateMul(extent, passes)};
}

void Prefetcher::along(const Outlook& outlook, Value* first, Value* last, bool plain,
                       llvm::function_ref<void(Value*)> body) {
  if (!looks_ahead()) return b_.loop(first, last, 1, body);
  // The points from `limit` on get a second turn, in which they look no further than themselves.
  Value* limit = b_.CreateSub(outlook.horizon, outlook.distance);
  llvm::AllocaInst* next = b_.variable(first);
  b_.while_loop([&] { return b_.CreateICmpSLT(b_.get(next), last); },
                [&] {
                  llvm::AllocaInst* stop = b_.variable(last);
                  llvm::AllocaInst* distance = b_.variable(outlook.distance);
                  const auto cut = [&] {
                    b_.either(
                        b_.CreateICmpSLT(b_.get(next), limit),
                        [&] { b_.set(stop, b_.opaque(limit)); },
                        [&] { b_.set(distance, b_.opaque(b_.word(0))); });
                  };
                  b_.when(b_.CreateICmpSGT(last, limit), cut, Odds::Unlikely);
                  b_.loop(b_.get(next), b_.get(stop), 1, [&](Value* at) {
                    Value* later = b_.CreateAdd(at, b_.get(distance));
                    later_links(outlook, later, 1, plain);
                    looked_up(outlook.outers[0], later, 0, plain);
                    body(at);
                  });
                  b_.set(next, b_.get(stop));
                });
}

void Prefetcher::later_spans(const Scope& outer) {
  stacks(outer);
  segments(outer);
}

void Prefetcher::stretch(Value* start, Value* bytes) {
  Value* final = b_.CreateSub(bytes, b_.word(1));
  b_.loop(b_.word(0), final, kCacheLine, [&](Value* at) { b_.prefetch(b_.at(start, at)); });
  b_.prefetch(b_.at(start, final));
}

void Prefetcher::stacks(const Scope& outer) {
  for (const Target& target : targets_) {
    if (target.fetch.type != Fetch::Type::Stacks) continue;
    Value* bytes = frame_.number(target.fetch.step);
    if (!program_.has_row && program_.summing == Summing::InVectors) {
      // The lanes that the last vector leaves out wait for their line too.
      Value* spare = b_.CreateAnd(b_.CreateNeg(frame_.extent(axis)), kRunLanes - 1);
      bytes = b_.CreateAdd(bytes, b_.CreateMul(spare, b_.word(target.dtype.size)));
    }
    Value* passes = under_way(bytes);
    // A stack of indices must have arrived when the prefetches for their rows read it.
    if (looks_ahead())
      passes = b_.CreateAdd(passes, b_.CreateMul(passes_for(lookahead()), b_.word(links())));
    const std::vector<bool> wanted =
        address_nodes([&](const Target& each) { return &each == &target; });
    Value* origin = address(later_pass(outer, passes).only(wanted).bind_none(), target);
    stretch(b_.at(origin, frame_.number(target.fetch.low)), bytes);
  }
}

void Prefetcher::segments(const Scope& outer) {
  for (const Target& target : targets_) {
    if (!target.fetch.by_segment) continue;
    const std::vector<bool> wanted =
        address_nodes([&](const Target& each) { return &each == &target; });
    const bool scattered = std::ranges::any_of(targets_, [&](const Target& each) {
      return each.node >= 0 && wanted[each.node] && (frame_.axes[each.node] & axis_bit(axis)) != 0;
    });
    Offsets offsets(frame_, program_.walked);
    Value* ahead = b_.word(kSegmentsAhead * (target.link + 1));
    if (scattered && target.link == 0) {
      Value* mean = b_.CreateUDiv(frame_.extent(axis), b_.larger(offsets.size(), b_.word(1)));
      Value* enough = b_.CreateUDiv(lookahead(), b_.CreateAdd(mean, b_.word(1)));
      ahead = b_.smaller(b_.CreateAdd(enough, b_.word(1)), ahead);
    }
    Value* segment = b_.CreateAdd(outer.cell(program_.walked).number.real, ahead);
    b_.when(b_.CreateICmpSLT(segment, offsets.size()), [&] {
      const Scope later = later_pass(outer, nullptr).only(wanted).enter_segment({{segment}});
      const auto within_axis = [&](Value* at) {
        return b_.larger(b_.smaller(at, b_.CreateSub(frame_.extent(axis), b_.word(1))), b_.word(0));
      };
      Value* first = within_axis(offsets.offset(segment));
      Value* final =
          within_axis(b_.CreateSub(offsets.offset(b_.CreateAdd(segment, b_.word(1))), b_.word(1)));
      if (!scattered)
        return segment_start(target, later.bind(axis, first), later.bind(axis, final));
      // The segment's own loop prefetches for the rest.
      Value* stop = b_.smaller(b_.CreateAdd(final, b_.word(1)), b_.CreateAdd(first, lookahead()));
      b_.loop(first, stop, 1, [&](Value* at) {
        Value* start = address(later.bind(axis, at), target);
        program_.has_row
            ? stretch(start, b_.smaller(row_bytes(target), b_.word(kSegmentStartBytes)))
            : b_.prefetch(start);
      });
    });
  }
}

Value* Prefetcher::row_bytes(const Target& target) {
  const bool dense = program_.has_row && target.form.coefficient(axis + 1).is(target.dtype.size);
  return b_.CreateMul(dense ? frame_.extent(axis + 1) : b_.word(1), b_.word(target.dtype.size));
}

void Prefetcher::segment_start(const Target& target, const Scope& first, const Scope& final) {
  Value* start = address(first, target);
  Value* bytes =
      b_.larger(b_.CreatePtrDiff(b_.getInt8Ty(), address(final, target), start), b_.word(0));
  bytes = b_.CreateAdd(bytes, row_bytes(target));
  // A short ramp is read in whole vectors.
  const std::int64_t vector = program_.has_row ? 1 : kRunLanes / 2 * target.dtype.size;
  if (std::has_single_bit(static_cast<std::uint64_t>(vector)))
    bytes = b_.CreateAnd(b_.CreateAdd(bytes, b_.word(vector - 1)), -vector);
  stretch(start,
          b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, bytes, b_.word(kSegmentStartBytes)));
}

}  // namespace indexjit::cpu
