#include "compiler/llvm/prefetch.h"

#include <algorithm>

namespace indexjit::cpu {
namespace {

constexpr std::int64_t kCacheLine = 64;
/// Enough misses in flight to fill the memory system, and few enough lines to stay in L1.
constexpr int kElementsAhead = 96;
constexpr int kNarrowRowsAhead = 48;
constexpr int kWideRowsAhead = 8;
constexpr std::int64_t kStreamBytesAhead = 2048;
/// Past this much of a row, the hardware's own prefetcher has caught on.
constexpr std::int64_t kRowBytes = 512;

}  // namespace

Prefetcher::Prefetcher(Frame& frame, bool with_destination, int axis)
    : axis(axis), frame_(frame), b_(frame.b), program_(frame.program) {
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

bool Prefetcher::has_narrow_rows() const {
  const Argument& width = frame_.statement.extents.back();
  return !program_.has_row ||
         (width.baked() && width.value * frame_.statement.destination.dtype.size <= kCacheLine);
}

bool Prefetcher::wants(Fetch::Type type) const {
  return std::ranges::any_of(targets_,
                             [&](const Target& target) { return target.fetch.type == type; });
}

int Prefetcher::lookahead() const {
  if (axis == frame_.statement.rank() - 1) return wants(Fetch::Type::Elements) ? kElementsAhead : 0;
  if (wants(Fetch::Type::Window)) return 1;
  if (!wants(Fetch::Type::Rows)) return 0;
  return has_narrow_rows() ? kNarrowRowsAhead : kWideRowsAhead;
}

Value* Prefetcher::address(const Scope& scope, const Target& target) {
  return scope.place(frame_.array(target.operand), target.form, target.dtype).pointer;
}

void Prefetcher::looked_up(const Scope& outer, Value* coordinate, bool plain) {
  if (lookahead() == 0) return;
  const auto applies = [&](const Target& target) {
    const Fetch::Type type = target.fetch.type;
    if (axis == frame_.statement.rank() - 1) return type == Fetch::Type::Elements;
    return type == Fetch::Type::Rows || type == Fetch::Type::Window;
  };
  std::vector<bool> wanted(frame_.statement.nodes.size());
  for (const Target& target : targets_) {
    for (const auto& term : target.form.lookups)
      wanted[term.id] = wanted[term.id] || applies(target);
  }
  wanted = with_inputs(frame_.statement.nodes, std::move(wanted));
  const Scope later = outer.speculative(plain).only(wanted).bind(axis, coordinate);

  for (const Target& target : targets_) {
    if (!applies(target)) continue;
    Value* start = address(later, target);
    if (target.fetch.type != Fetch::Type::Window) {
      target.fetch.type == Fetch::Type::Rows ? row(start, target) : b_.prefetch(start);
      continue;
    }
    start = b_.at(start, frame_.number(target.fetch.low));
    b_.loop(b_.word(0), frame_.number(target.fetch.bytes), kCacheLine,
            [&](Value* byte) { b_.prefetch(b_.at(start, byte)); });
  }
}

void Prefetcher::row(Value* start, const Target& target) {
  const std::int64_t size = target.dtype.size;
  if (!program_.has_row || !target.form.coefficient(program_.row_axis()).is(size))
    return b_.prefetch(start);
  const Argument& width = frame_.statement.extents.back();
  if (width.baked()) {
    const std::int64_t bytes = std::min(width.value * size, kRowBytes);
    for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine)
      b_.prefetch(b_.at(start, b_.word(byte)));
    if (bytes > 24) b_.prefetch(b_.at(start, b_.word(bytes - 1)));  // Rows straddle lines.
    return;
  }
  Value* bytes = b_.smaller(b_.CreateMul(frame_.number(width), b_.word(size)), b_.word(kRowBytes));
  b_.loop(b_.word(0), bytes, kCacheLine, [&](Value* byte) { b_.prefetch(b_.at(start, byte)); });
  b_.prefetch(b_.at(start, b_.CreateSub(bytes, b_.word(1))));
}

bool Prefetcher::is_stream(const Target& target) const {
  return target.form.lookups.empty() && !target.form.coefficient(axis).is(0);
}

Value* Prefetcher::stream_address(const Scope& outer, const Target& target, Value* coordinate) {
  const std::vector<bool> no_nodes(frame_.statement.nodes.size());
  return address(outer.only(no_nodes).bind(axis, coordinate), target);
}

void Prefetcher::streams(const Scope& outer, Value* coordinate, int count) {
  if (axis == program_.row_axis()) return;  // A row ends too soon.
  for (const Target& target : targets_) {
    const Argument stride = target.form.coefficient(axis);
    if (!is_stream(target) || !stride.baked() || stride.value < 0 || stride.value > kCacheLine)
      continue;
    Value* start = stream_address(outer, target, coordinate);
    for (std::int64_t byte = 0; byte < count * stride.value; byte += kCacheLine) {
      b_.prefetch(b_.at(start, b_.word(kStreamBytesAhead + byte)));
    }
  }
}

void Prefetcher::skipping(const Scope& outer, Value* coordinate, const std::vector<bool>& keys,
                          Value* key_coordinate) {
  for (const Target& target : targets_) {
    if (!is_stream(target) || target.node < 0) continue;
    const bool key = keys[target.node];
    Value* start = stream_address(outer, target, key ? key_coordinate : coordinate);
    key || has_narrow_rows() ? b_.prefetch(start) : row(start, target);
  }
}

}  // namespace indexjit::cpu
