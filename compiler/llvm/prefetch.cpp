#include "compiler/llvm/prefetch.h"

#include <algorithm>

#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {
namespace {

/// A position of a tile or a block takes several cache lines.
constexpr int kTilesAhead = 8;
constexpr int kSegmentsAhead = 12;
/// The hardware takes over after so much of a segment.
constexpr int kSegmentStartBytes = 512;
constexpr int kUsualAlignment = 16;
/// `stays_near` looks at a few positions from this far on, for an element within so many bytes.
/// Random ones are seldom that close, but for tables so small that prefetching gains little.
constexpr int kProbeDistance = 128;
constexpr int kProbes = 8;
constexpr int kNearBytes = 64 << 10;

}  // namespace

Prefetcher::Prefetcher(Frame& frame, bool with_destination, int axis)
    : axis(axis),
      frame_(frame),
      b_(frame.b),
      program_(frame.program),
      no_nodes_(frame.statement.nodes.size()) {
  const auto& s = frame.statement;
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    const Instruction& node = s.nodes[id];
    if (node.op == Op::Load)
      targets_.push_back({node.operand, node.form, node.dtype, program_.fetches[id], id});
  }
  const auto& to = s.destination;
  if (with_destination && s.writes())
    targets_.push_back({to.operand, to.form, to.dtype, program_.fetches.back(), -1});
}

void Prefetcher::leave_out(const std::vector<bool>& nodes) {
  std::vector<Target> kept;
  for (const Target& target : targets_) {
    if (target.node < 0 || !nodes[target.node]) kept.push_back(target);
  }
  targets_.swap(kept);
}

bool Prefetcher::has_narrow_rows() const {
  const Argument& width = frame_.statement.extents.back();
  return !program_.has_row || (width.baked() && !program_.banded &&
                               width.value * frame_.statement.destination.dtype.size <= kCacheLine);
}

bool Prefetcher::wants(Fetch::Type type) const {
  return std::ranges::any_of(targets_,
                             [&](const Target& target) { return target.fetch.type == type; });
}

bool Prefetcher::looks_ahead() const {
  return std::ranges::any_of(targets_, [&](const Target& target) { return is_ahead(target); });
}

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
  if (has_narrow_rows()) {
    return b_.CreateMul(b_.word(program_.ahead.narrow_rows),
                        frame_.job_word(offsetof(Job, facts.fetch_depth)));
  }
  if (program_.tiled || program_.fetches_by(Fetch::Type::Crosswise)) return b_.word(kTilesAhead);
  const auto [first, last] = frame_.band();
  std::int64_t item = 1;
  for (const Target& target : targets_) {
    if (target.fetch.type == Fetch::Type::Rows &&
        !target.form.coefficient(program_.row_axis()).is(0))
      item = std::max<std::int64_t>(item, target.dtype.size);
  }
  return under_way(b_.CreateMul(
      b_.CreateSub(last, first),
      b_.word(wants(Fetch::Type::Rows) ? item : frame_.statement.destination.dtype.size)));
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
  const auto ends_with_segment = [](const Target& target) {
    return target.fetch.by_segment && target.fetch.type != Fetch::Type::Demand;
  };
  if (axis == program_.position_axis() && std::ranges::any_of(targets_, ends_with_segment))
    return {outer, distance, last};
  if (axis == 0 || outer.coordinate(axis - 1) == nullptr || !looks_ahead())
    return {outer, distance, extent};
  if ((program_.short_axes & axis_bit(axis)) != 0) {
    const std::vector<bool> wanted =
        address_nodes([&](const Target& each) { return is_ahead(each); });
    return {later_pass(outer, passes_for(distance)).only(wanted).bind_none().only(no_nodes_),
            b_.word(0), extent};
  }
  if ((program_.runs_on & axis_bit(axis)) == 0) return {outer, distance, extent};
  Value* passes = b_.CreateSub(frame_.extent(axis - 1), outer.coordinate(axis - 1));
  return {outer, distance, b_.CreateMul(extent, passes)};
}

void Prefetcher::ahead_of(const Outlook& outlook, Value* coordinate, bool plain) {
  looked_up(outlook.outer,
            b_.smaller(b_.CreateAdd(coordinate, outlook.distance),
                       b_.CreateSub(outlook.horizon, b_.word(1))),
            plain);
}

bool Prefetcher::is_ahead(const Target& target) const {
  const Fetch::Type type = target.fetch.type;
  if (axis == frame_.statement.rank() - 1) return type == Fetch::Type::Elements;
  return type == Fetch::Type::Rows || type == Fetch::Type::Window;
}

std::vector<bool> Prefetcher::address_nodes(llvm::function_ref<bool(const Target&)> applies) const {
  std::vector<bool> wanted(frame_.statement.nodes.size());
  for (const Target& target : targets_) {
    for (const auto& term : target.form.lookups)
      wanted[term.id] = wanted[term.id] || applies(target);
  }
  return with_inputs(frame_.statement.nodes, std::move(wanted));
}

Value* Prefetcher::address(const Scope& scope, const Target& target) {
  Value* base =
      target.node < 0 && frame_.copy != nullptr ? frame_.copy : frame_.array(target.operand);
  return scope.place(base, target.form, target.dtype).pointer;
}

void Prefetcher::looked_up(const Scope& outer, Value* coordinate, bool plain) {
  if (!looks_ahead()) return;
  const auto applies = [&](const Target& target) { return is_ahead(target); };
  const std::vector<bool> wanted = address_nodes(applies);
  const Scope later = outer.speculative(plain).only(wanted).bind(axis, coordinate);

  for (const Target& target : targets_) {
    if (!applies(target)) continue;
    Value* start = address(later, target);
    if (target.fetch.type != Fetch::Type::Window) {
      const Keep keep = target.node >= 0 && !program_.ahead.for_amd ? Keep::InL2 : Keep::InL1;
      target.fetch.type == Fetch::Type::Rows ? row(start, target) : b_.prefetch(start, keep);
      continue;
    }
    later_rows_.push_back({target.node, b_.at(start, frame_.number(target.fetch.low)),
                           frame_.number(target.fetch.step), target.fetch.most_step});
  }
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
    if (looks_ahead()) passes = b_.CreateAdd(passes, passes_for(lookahead()));
    const std::vector<bool> wanted =
        address_nodes([&](const Target& each) { return &each == &target; });
    Value* origin = address(later_pass(outer, passes).only(wanted).bind_none(), target);
    stretch(b_.at(origin, frame_.number(target.fetch.low)), bytes);
  }
}

void Prefetcher::segments(const Scope& outer) {
  const auto applies = [](const Target& each) { return each.fetch.by_segment; };
  if (std::ranges::none_of(targets_, applies)) return;
  Offsets offsets(frame_, program_.walked);
  Value* segment = b_.CreateAdd(outer.cell(program_.walked).number.real, b_.word(kSegmentsAhead));
  b_.when(b_.CreateICmpSLT(segment, offsets.size()), [&] {
    const std::vector<bool> wanted = address_nodes(applies);
    const Scope later = later_pass(outer, nullptr).only(wanted).enter_segment({{segment}});
    const auto within_axis = [&](Value* at) {
      return b_.larger(b_.smaller(at, b_.CreateSub(frame_.extent(axis), b_.word(1))), b_.word(0));
    };
    Value* end = offsets.offset(b_.CreateAdd(segment, b_.word(1)));
    const Scope first = later.bind(axis, within_axis(offsets.offset(segment)));
    const Scope final = later.bind(axis, within_axis(b_.CreateSub(end, b_.word(1))));
    for (const Target& target : targets_) {
      if (!applies(target)) continue;
      Value* start = address(first, target);
      Value* bytes =
          b_.larger(b_.CreatePtrDiff(b_.getInt8Ty(), address(final, target), start), b_.word(0));
      const bool dense =
          program_.has_row && target.form.coefficient(axis + 1).is(target.dtype.size);
      Value* items = dense ? frame_.extent(axis + 1) : b_.word(1);
      bytes = b_.CreateAdd(bytes, b_.CreateMul(items, b_.word(target.dtype.size)));
      stretch(start,
              b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, bytes, b_.word(kSegmentStartBytes)));
    }
  });
}

Value* Prefetcher::stays_near(const Scope& outer, Value* coordinate) {
  const auto applies = [](const Target& each) { return each.fetch.type == Fetch::Type::Elements; };
  if (!wants(Fetch::Type::Elements) || is_long(frame_.statement)) return nullptr;
  const std::vector<bool> wanted = address_nodes(applies);
  const Scope guesses = outer.speculative(true).only(wanted);
  const Scope here = guesses.bind(axis, coordinate);
  Value* final = b_.CreateSub(frame_.extent(axis), b_.word(1));
  Value* first = b_.CreateAdd(coordinate, b_.word(kProbeDistance));
  llvm::AllocaInst* found = b_.variable(b_.getFalse());
  b_.loop(first, b_.CreateAdd(first, b_.word(kProbes)), 1, [&](Value* at) {
    const Scope later = guesses.bind(axis, b_.smaller(at, final));
    Value* near = b_.getTrue();
    for (const Target& target : targets_) {
      if (!applies(target)) continue;
      Value* gap = b_.CreatePtrDiff(b_.getInt8Ty(), address(later, target), address(here, target));
      near = b_.CreateAnd(
          near, b_.CreateICmpULT(b_.CreateAdd(gap, b_.word(kNearBytes)), b_.word(2 * kNearBytes)));
    }
    b_.set(found, b_.CreateOr(b_.get(found), near));
  });
  return b_.get(found);
}

void Prefetcher::row(Value* start, const Target& target) {
  const std::int64_t size = target.dtype.size;
  const Argument stride = target.form.coefficient(program_.row_axis());
  if (!program_.has_row || stride.is(0)) return b_.prefetch(start);
  const Argument& width = frame_.statement.extents.back();
  const std::int64_t step = size * vector_step(target.form, program_.row_axis(), target.dtype);
  if (step <= 0 || !width.baked() || width.value > kMaxUnrolledRow || program_.banded) {
    later_rows_.push_back(
        {target.node, start, frame_.number(stride), step != 0 ? std::abs(step) : kCacheLine});
    return;
  }
  const std::int64_t bytes = (width.value - 1) * step + size;
  for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine)
    b_.prefetch(b_.at(start, b_.word(byte)));
  // Rows straddle lines, unless their size divides an array's usual alignment.
  if (kUsualAlignment % bytes != 0) b_.prefetch(b_.at(start, b_.word(bytes - 1)));
}

bool Prefetcher::is_stream(const Target& target) const {
  return !is_long(frame_.statement) && target.form.lookups.empty() &&
         !target.form.coefficient(axis).is(0);
}

Value* Prefetcher::stream_address(const Scope& outer, const Target& target, Value* coordinate) {
  return address(outer.only(no_nodes_).bind(axis, coordinate), target);
}

void Prefetcher::streams(const Scope& outer, Value* coordinate, int count) {
  if (axis == program_.row_axis()) return;  // A row ends too soon.
  for (const Target& target : targets_) {
    const Argument stride = target.form.coefficient(axis);
    if (!is_stream(target) || !stride.baked() || stride.value < 0 || stride.value > kCacheLine)
      continue;
    Value* start = stream_address(outer, target, coordinate);
    // A table of scattered elements needs all of the cache that it can get.
    const bool once = program_.ahead.for_amd && program_.summing != Summing::Buffered &&
                      target.node >= 0 && program_.fetches_by(Fetch::Type::Elements);
    for (std::int64_t byte = 0; byte < count * stride.value; byte += kCacheLine) {
      b_.prefetch(b_.at(start, b_.word(program_.ahead.stream_bytes + byte)),
                  once ? Keep::ForOneUse : Keep::InL1);
    }
  }
}

void Prefetcher::row_streams(const Scope& outer, Value* coordinate) {
  for (const Target& target : targets_) {
    if (is_stream(target) && target.form.coefficient(program_.row_axis()).is(target.dtype.size))
      row(stream_address(outer, target, coordinate), target);
  }
}

void Prefetcher::wide_streams(const Scope& outer, Value* coordinate) {
  for (const Target& target : targets_) {
    if (target.fetch.type != Fetch::Type::Stream || !is_stream(target)) continue;
    const auto [first, last] = frame_.band();
    Value* bytes = b_.CreateMul(b_.CreateSub(last, first), b_.word(target.dtype.size));
    Value* rows =
        b_.CreateUDiv(b_.word(program_.ahead.stream_bytes), b_.CreateAdd(bytes, b_.word(1)));
    row(stream_address(outer, target, b_.CreateAdd(coordinate, b_.CreateAdd(rows, b_.word(1)))),
        target);
  }
}

void Prefetcher::tile_streams(const Scope& outer, Value* coordinate) {
  for (const Target& target : targets_) {
    if (!is_stream(target) || !target.form.coefficient(program_.row_axis()).is(target.dtype.size))
      continue;
    Value* start =
        stream_address(outer, target, b_.CreateAdd(coordinate, b_.word(2 * kTilesAhead)));
    const auto [first, last] = frame_.band();
    for (Value* column : {first, b_.CreateSub(last, b_.word(1))})
      b_.prefetch(b_.at(start, b_.CreateMul(column, b_.word(target.dtype.size))));
  }
}

void Prefetcher::skipping(const Scope& outer, Value* coordinate, const std::vector<bool>& keys,
                          Value* key_coordinate) {
  for (const Target& target : targets_) {
    if (!is_stream(target) || target.node < 0) continue;
    const bool key = keys[target.node];
    Value* at = key ? key_coordinate : coordinate;
    if (at == nullptr) continue;
    Value* start = stream_address(outer, target, at);
    key || has_narrow_rows() ? b_.prefetch(start) : row(start, target);
  }
}

void Prefetcher::rows_of(const Scope& position, const std::vector<bool>& nodes,
                         Value* destination) {
  for (const Target& target : targets_) {
    const bool far = target.fetch.type != Fetch::Type::Demand || is_stream(target);
    if (target.node < 0) {
      row(destination, target);
    } else if (far && nodes[target.node]) {
      row(address(position, target), target);
    }
  }
}

void prefetch_columns(Builder& b, const Scope& position, Value* column, int count) {
  for (const LaterRow& row : position.later_rows) {
    const std::int64_t each = std::max<std::int64_t>(kCacheLine / row.most_step, 1);
    for (std::int64_t at = 0; at < count; at += each) {
      b.prefetch(b.at(row.start, b.CreateMul(b.CreateAdd(column, b.word(at)), row.step)));
    }
  }
}

}  // namespace indexjit::cpu
