#include "compiler/llvm/prefetch.h"

#include <algorithm>

#include "compiler/passes/tiles.h"
#include "templates/cpu/tuning.h"

namespace indexjit::cpu {
namespace {

/// Of the arrays that NumPy and `malloc` give.
constexpr int kUsualAlignment = 16;
/// `stays_near` looks at a few positions from this far on, for an element within so many bytes.
/// Random ones are seldom that close, but for tables so small that prefetching gains little.
constexpr int kProbeDistance = 128;
constexpr int kProbes = 8;
constexpr int kNearBytes = 64 << 10;
/// A field that begins within so many bytes of a row's end is seldom in another cache line.
constexpr int kFieldsBytes = 8;
/// Narrower rows that follow each other take too few passes for the hardware to lose them.
constexpr int kMinLostRowBytes = 1024;
/// Each link repeats the lookups of all those before it, so the rest of a longer chain goes as one.
constexpr int kMostLinks = 4;

}  // namespace

bool may_straddle(std::int64_t row_bytes) {
  return row_bytes > 0 && kUsualAlignment % row_bytes != 0;
}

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
  number_links();
}

void Prefetcher::number_links() {
  const auto& nodes = frame_.statement.nodes;
  std::vector<int> waiting(nodes.size());  // The prefetches that wait for each node, in a line.
  auto target = targets_.rbegin();
  const auto follow = [&](int link) {
    target->link = std::min(link, kMostLinks - 1);
    for (const auto& term : target->form.lookups)
      waiting[term.id] = std::max(waiting[term.id], link + (is_ahead(*target) ? 1 : 0));
    ++target;
  };
  if (target != targets_.rend() && target->node < 0) follow(0);
  for (auto id = static_cast<int>(nodes.size()); id-- > 0;) {
    if (target != targets_.rend() && target->node == id) follow(waiting[id]);
    nodes[id].for_each_input(
        [&](int input) { waiting[input] = std::max(waiting[input], waiting[id]); });
  }
}

int Prefetcher::links() const {
  int last = 0;
  for (const Target& target : targets_) last = std::max(last, is_ahead(target) ? target.link : 0);
  return last + 1;
}

void Prefetcher::leave_out(const std::vector<bool>& nodes) {
  std::vector<Target> kept;
  for (const Target& target : targets_) {
    if (target.node < 0 || !nodes[target.node]) kept.push_back(target);
  }
  targets_.swap(kept);
  number_links();
}

void Prefetcher::keep_to(std::vector<bool> nodes) {
  nodes.flip();
  leave_out(nodes);
}

bool Prefetcher::has_narrow_rows() const {
  const Argument& width = frame_.statement.extents.back();
  return !program_.has_row || (width.baked() && !program_.banded &&
                               width.value * frame_.statement.destination.dtype.size <= kCacheLine);
}

bool Prefetcher::has_unrolled_rows() const {
  const Argument& width = frame_.statement.extents.back();
  return width.baked() && width.value <= kMaxUnrolledRow && !program_.banded;
}

bool Prefetcher::wants(Fetch::Type type) const {
  return std::ranges::any_of(targets_,
                             [&](const Target& target) { return target.fetch.type == type; });
}

bool Prefetcher::looks_ahead() const {
  return std::ranges::any_of(targets_, [&](const Target& target) { return is_ahead(target); });
}

void Prefetcher::ahead_of(const Outlook& outlook, Value* coordinate, bool plain) {
  Value* later = b_.smaller(b_.CreateAdd(coordinate, outlook.distance),
                            b_.CreateSub(outlook.horizon, b_.word(1)));
  later_links(outlook, later, 1, plain);
  looked_up(outlook.outers[0], later, 0, plain);
}

bool Prefetcher::is_ahead(const Target& target) const {
  const Fetch::Type type = target.fetch.type;
  if (axis == frame_.statement.rank() - 1) return type == Fetch::Type::Elements;
  return type == Fetch::Type::Rows || type == Fetch::Type::Window;
}

bool Prefetcher::is_in_link(const Target& target, int link) const {
  return is_ahead(target) && target.link == link;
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

void Prefetcher::later_links(const Outlook& outlook, Value* coordinate, int count, bool plain) {
  for (int link = 1; link < links(); ++link) {
    coordinate = b_.smaller(b_.CreateAdd(coordinate, outlook.distance),
                            b_.CreateSub(outlook.horizon, b_.word(count)));
    for (int k = 0; k < count; ++k)
      looked_up(outlook.outers[link], b_.CreateNSWAdd(coordinate, b_.word(k)), link, plain);
  }
}

void Prefetcher::looked_up(const Scope& outer, Value* coordinate, int link, bool plain) {
  if (!looks_ahead()) return;
  const auto applies = [&](const Target& target) { return is_in_link(target, link); };
  const std::vector<bool> wanted = address_nodes(applies);
  const Scope later = outer.speculative(plain).only(wanted).bind(axis, coordinate);
  if (link == 0 && record(later)) return;

  for (const Target& target : targets_) {
    if (!applies(target)) continue;
    if (target.node < 0 && program_.has_twins()) {
      later.for_each_twin([&](const Scope& twin) { b_.prefetch(address(twin, target)); });
      continue;
    }
    Value* start = address(later, target);
    if (target.fetch.type != Fetch::Type::Window) {
      const Keep keep =
          target.node >= 0 && program_.ahead.style == kPlainPrefetches ? Keep::InL2 : b_.usual_keep;
      target.fetch.type == Fetch::Type::Rows ? row(start, target) : b_.prefetch(start, keep);
      continue;
    }
    Value* low = b_.at(start, frame_.number(target.fetch.low));
    Value* step = frame_.number(target.fetch.step);
    later_rows_.push_back({target.node, low, step, target.fetch.most_step, b_.usual_keep});
    // The last columns prefetch short of the window's end, which is mostly in one more line.
    b_.prefetch(b_.at(low, b_.CreateSub(b_.CreateMul(step, frame_.extent(axis + 1)), b_.word(1))));
  }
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

/// The scalars may be fields just behind the row, as a quantised row's scale and bias are. One
/// prefetch then serves them all, and the row's end too.
bool Prefetcher::record(const Scope& later) {
  if (!program_.has_row || !has_unrolled_rows()) return false;
  std::vector<const Target*> rows;
  std::vector<const Target*> scalars;
  for (const Target& each : targets_) {
    if (!is_in_link(each, 0)) continue;
    if (each.node < 0 || each.fetch.type != Fetch::Type::Rows) return false;
    (each.form.axes.empty() ? scalars : rows).push_back(&each);
  }
  if (rows.size() != 1 || scalars.empty()) return false;
  const Target& leader = *rows[0];
  const auto keeps_step = [&](const Target* each) {
    return each->form.lookups == leader.form.lookups;
  };
  if (leader.form.axes.size() != 1 ||
      !leader.form.coefficient(program_.row_axis()).is(leader.dtype.size) ||
      !std::ranges::all_of(scalars, keeps_step))
    return false;

  const auto origin = [&](const Target& each) {
    return b_.at(frame_.array(each.operand), frame_.number(each.form.constant));
  };
  const std::int64_t bytes = frame_.statement.extents.back().value * leader.dtype.size;
  Value* packed = nullptr;
  for (const Target* each : scalars) {
    Value* gap =
        b_.CreatePtrDiff(b_.getInt8Ty(), origin(*each), b_.at(origin(leader), b_.word(bytes)));
    packed = b_.both(packed, b_.CreateICmpULT(gap, b_.word(kFieldsBytes)));
  }
  Value* start = address(later, leader);
  for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine)
    b_.prefetch(b_.at(start, b_.word(byte)));
  b_.prefetch(address(later, *scalars.back()));
  scalars.pop_back();
  b_.when(b_.CreateNot(packed), [&] {
    if (may_straddle(bytes)) b_.prefetch(b_.at(start, b_.word(bytes - 1)));
    for (const Target* each : scalars) b_.prefetch(address(later, *each));
  });
  return true;
}

void Prefetcher::row(Value* start, const Target& target, Keep keep) {
  const std::int64_t size = target.dtype.size;
  const Argument stride = target.form.coefficient(program_.row_axis());
  if (!program_.has_row || stride.is(0)) return b_.prefetch(start);
  const Argument& width = frame_.statement.extents.back();
  const std::int64_t step = size * vector_step(target.form, program_.row_axis(), target.dtype);
  if (step <= 0 || !has_unrolled_rows()) {
    later_rows_.push_back(
        {target.node, start, frame_.number(stride), step != 0 ? std::abs(step) : kCacheLine, keep});
    return;
  }
  const std::int64_t bytes = (width.value - 1) * step + size;
  for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine)
    b_.prefetch(b_.at(start, b_.word(byte)), keep);
  // Where small rows follow each other, the next one sees to the last line.
  const bool follow = is_stream(target) && bytes < kCacheLine / 2;
  if (may_straddle(bytes) && !follow) b_.prefetch(b_.at(start, b_.word(bytes - 1)), keep);
}

bool Prefetcher::is_stream(const Target& target) const {
  return !is_long(frame_.statement) &&
         (target.form.lookups.empty() || target.fetch.type == Fetch::Type::Stream) &&
         !target.form.coefficient(axis).is(0);
}

/// A table that is reached at random needs all of the cache that it can get.
Keep Prefetcher::keep_of(const Target& target) const {
  if (program_.ahead.style != kAmdPrefetches || target.node < 0 || !is_stream(target))
    return b_.usual_keep;
  const bool beside_elements =
      program_.summing != Summing::Buffered && program_.fetches_by(Fetch::Type::Elements);
  const bool beside_rows = frame_.statement.reduces() && target.fetch.type == Fetch::Type::Stream &&
                           program_.fetches.back().type == Fetch::Type::Rows;
  return beside_elements || beside_rows ? Keep::ForOneUse : Keep::InL1;
}

Value* Prefetcher::stream_address(const Scope& outer, const Target& target, Value* coordinate) {
  return address(outer.only(no_nodes_).bind(axis, coordinate), target);
}

std::int64_t Prefetcher::columns_apart(const Target& target) const {
  const Argument& width = frame_.statement.extents.back();
  const bool apart = program_.has_row && axis + 1 == program_.row_axis() && width.baked() &&
                     width.value <= kMostColumnsApart &&
                     target.form.coefficient(axis).is(target.dtype.size) &&
                     !target.form.coefficient(axis + 1).baked();
  return apart ? std::max<std::int64_t>(width.value, 1) : 1;
}

void Prefetcher::streams(const Scope& outer, Value* coordinate, int count) {
  if (axis == program_.row_axis()) return;  // A row ends too soon.
  for (const Target& target : targets_) {
    const Argument stride = target.form.coefficient(axis);
    if (!is_stream(target) || !stride.baked() || stride.value < 0 || stride.value > kCacheLine)
      continue;
    Value* start = stream_address(outer, target, coordinate);
    const std::int64_t columns = columns_apart(target);
    for (std::int64_t column = 0; column < columns; ++column) {
      if (column > 0) start = b_.at(start, frame_.number(target.form.coefficient(axis + 1)));
      for (std::int64_t byte = 0; byte < count * stride.value; byte += kCacheLine) {
        b_.prefetch(b_.at(start, b_.word(program_.ahead.stream_bytes / columns + byte)),
                    keep_of(target));
      }
    }
  }
}

/// Most cores follow the few wide rows of a block better by themselves. Zen 4 loses track of rows
/// that are read a few lines at a time, unless the array is in the cache anyway.
bool Prefetcher::outruns_hardware(const Target& target) const {
  const Argument& width = frame_.statement.extents.back();
  return program_.ahead.style == kL2Prefetches && target.fetch.type == Fetch::Type::Stream &&
         (!width.baked() || width.value * target.dtype.size >= kMinLostRowBytes);
}

void Prefetcher::row_streams(const Scope& outer, Value* coordinate) {
  for (const Target& target : targets_) {
    if (!is_stream(target) || !target.form.coefficient(program_.row_axis()).is(target.dtype.size))
      continue;
    if (program_.banded && !outruns_hardware(target)) continue;
    // A loop over narrow rows does so little else that it would wait even for L2.
    const Keep keep = keep_of(target);
    row(stream_address(outer, target, coordinate), target,
        keep == Keep::InL2 && !program_.banded ? Keep::InL1 : keep);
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
    if (!key && !has_narrow_rows()) {
      row(start, target);
      continue;
    }
    b_.prefetch(start);
    if (key || !program_.has_row) continue;
    const std::int64_t bytes = frame_.statement.extents.back().value * target.dtype.size;
    if (target.form.coefficient(program_.row_axis()).is(target.dtype.size) && may_straddle(bytes))
      b_.prefetch(b_.at(start, b_.word(bytes - 1)));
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
      b.prefetch(b.at(row.start, b.CreateMul(b.CreateAdd(column, b.word(at)), row.step)), row.keep);
    }
  }
}

void prefetch_all_columns(Builder& b, const Scope& position, Value* column, int count) {
  prefetch_columns(b, position, column, count);
  if (count > 1) prefetch_columns(b, position, b.CreateAdd(column, b.word(count - 1)), 1);
}

}  // namespace indexjit::cpu
