#include "compiler/llvm/nest.h"

#include <algorithm>

#include "compiler/llvm/offsets.h"

#include "compiler/llvm/gathered.h"

namespace indexjit::cpu {
namespace {

constexpr int kMaxUnrolledNodes = 12;
/// Wider rows cost more to write in vain than a mispredicted branch does.
constexpr int kMaxOvershotRowBytes = 32;
/// So does making each segment of scalars longer than this.
constexpr int kMostReachedBytes = 512;

}  // namespace

Nest::Nest(Builder& builder, const Program& program)
    : frame(builder, program),
      b(builder),
      program(program),
      statement(program.statement),
      key_nodes(destination_nodes(program.statement)) {}

int Nest::unroll() const {
  // Each copy of a search would stall once at every segment's end.
  const bool searches = program.walked < 0 && !lists_segments &&
                        std::ranges::count(statement.nodes, Op::Segment, &Instruction::op) > 0;
  // Constants and a segment's bookkeeping stay outside the loop.
  const auto nodes =
      std::ranges::count_if(frame.axes, [](AxisSet axes) { return (axes & ~kSegmentAxis) != 0; }) -
      hidden_nodes;
  return nodes <= kMaxUnrolledNodes && !searches && !is_long(statement) ? kUnroll : 1;
}

void Nest::for_each_span(const Scope& root, llvm::function_ref<void(const Span&)> body) {
  for_each_stretch(root, [&](const Span& whole) { by_segment(whole, body); });
}

void Nest::by_segment(const Span& whole, llvm::function_ref<void(const Span&)> body) {
  if (program.walked < 0) return body(whole);
  Offsets offsets(frame, program.walked);
  Value* reach =
      program.uneven_segments && may_overshoot()
          ? offsets.usual_limit(kMostReachedBytes / static_cast<int>(std::max<std::int64_t>(
                                                        statement.destination.dtype.size, 4)))
          : nullptr;
  offsets.walk(whole.first, whole.last, [&](Cell segment, Value* first, Value* last) {
    body({.outer = whole.outer.enter_segment(segment),
          .first = first,
          .last = last,
          .origin = whole.origin,
          .room = whole.last,
          .reach = reach});
  });
}

void Nest::for_each_stretch(const Scope& root, llvm::function_ref<void(const Span&)> body) {
  const int axis = program.position_axis();
  Value* begin =
      first_position != nullptr ? first_position : frame.piece_word(offsetof(Piece, begin));
  Value* end = frame.piece_word(offsetof(Piece, end));
  b.when(b.CreateICmpSLT(begin, end), [&] {
    if (axis == 0) return body({root.bind_none(), begin, end, b.word(0)});

    // The outer coordinates are decoded once, and then counted up like an odometer.
    std::vector<llvm::AllocaInst*> coordinates(axis + 1);
    Value* rest = begin;
    for (int level = axis; level >= 0; --level) {
      coordinates[level] = b.variable(level == 0 ? rest : b.CreateURem(rest, frame.extent(level)));
      rest = b.CreateUDiv(rest, frame.extent(level));
    }
    llvm::AllocaInst* origin = b.variable(b.CreateSub(begin, b.get(coordinates[axis])));
    b.while_loop([&] { return b.CreateICmpSLT(b.get(origin), end); },
                 [&] {
                   Scope outer = root;
                   for (int level = 0; level < axis; ++level)
                     outer = outer.bind(level, b.get(coordinates[level]));
                   Value* last = b.smaller(frame.extent(axis), b.CreateSub(end, b.get(origin)));
                   body({outer, b.get(coordinates[axis]), last, b.get(origin)});

                   b.increase(origin, frame.extent(axis));
                   b.set(coordinates[axis], b.word(0));
                   Value* carry = b.word(1);
                   for (int level = axis - 1; level > 0; --level) {
                     Value* next = b.CreateAdd(b.get(coordinates[level]), carry);
                     Value* wraps = b.CreateICmpEQ(next, frame.extent(level));
                     b.set(coordinates[level], b.CreateSelect(wraps, b.word(0), next));
                     carry = b.CreateZExt(wraps, b.getInt64Ty());
                   }
                   b.increase(coordinates[0], carry);
                 });
  });
}

std::pair<Scope, Value*> Nest::locate(Scope root, Value* number) {
  const int axis = program.position_axis();
  std::vector<Value*> coordinates(axis + 1);
  for (int level = axis; level > 0; --level) {
    coordinates[level] = b.CreateURem(number, frame.extent(level));
    number = b.CreateUDiv(number, frame.extent(level));
  }
  coordinates[0] = number;
  for (int level = 0; level < axis; ++level) root = root.bind(level, coordinates[level]);
  if (program.walked >= 0)
    root = root.enter_segment(Offsets(frame, program.walked).follow(coordinates[axis]));
  return {std::move(root), coordinates[axis]};
}

Scope Nest::at_position(Value* number) {
  const auto [outer, coordinate] = locate(Scope(frame), number);
  return outer.bind(program.position_axis(), coordinate);
}

void Nest::sweep(Value* first, Value* last, llvm::ArrayRef<int> widths,
                 llvm::function_ref<void(Value*, int)> body) {
  int previous = 0;
  for (const int lanes : widths) {
    if (lanes == previous || lanes == 0) continue;
    Value* stop = b.CreateAdd(first, b.CreateAnd(b.CreateSub(last, first), b.word(-lanes)));
    b.loop(first, stop, lanes, [&](Value* at) { body(at, lanes); });
    first = stop;
    previous = lanes;
  }
}

int Nest::natural_lanes() const {
  if (program.tiled || (program.reduces_row && program.summing == Summing::InOrder)) return 1;
  const int axis = statement.rank() - 1;
  int widest =
      statement.writes() ? static_cast<int>(accumulator(statement.destination.dtype).size) : 1;
  const auto scattered = [&](const Address& form, DType dtype, const Fetch& fetch) {
    if (block && fetch.type == Fetch::Type::Crosswise) return false;
    return (!form.coefficient(axis).is(0) && vector_step(form, axis, dtype) == 0) ||
           std::ranges::any_of(form.lookups, [&](const auto& term) {
             return (frame.axes[term.id] & axis_bit(axis)) != 0;
           });
  };
  if (statement.writes()) {
    const auto& to = statement.destination;
    if (scattered(to.form, to.dtype, program.fetches.back())) return 1;
    // Storing lane by lane pays only where vectors save much arithmetic.
    const bool costly = statement.reduces() && is_real(to.dtype) &&
                        (is_half(to.dtype) || row_of(statement.combine).compares);
    // A vector can't be loaded from recent stores of only some of its lanes, so it waits for them.
    const Argument& width = statement.extents.back();
    const bool waits = statement.reduces() && width.baked() && width.value <= kUnroll;
    if (!block && vector_step(to.form, axis, to.dtype) > 1 &&
        (waits || !(costly || b.features.avx512)))
      return 1;
  }
  bool from_registers = false;
  for (int id = 0; id < std::ssize(statement.nodes); ++id) {
    const Instruction& node = statement.nodes[id];
    if ((frame.axes[id] & axis_bit(axis)) == 0) continue;
    if (row_of(node.op).divides || node.op == Op::Segment) return 1;
    if (node.op == Op::Lookup && node.mode == Mode::Wrap) return 1;
    if (node.op != Op::Load) continue;
    if (shuffles(frame, id)) {
      from_registers = true;
    } else if (scattered(node.form, node.dtype, program.fetches[id])) {
      return 1;  // Plain loads beat hardware gathers by a third on Zen 5, and by more on older
                 // CPUs.
    }
    widest = std::max(widest, static_cast<int>(node.dtype.size));
  }
  if (from_registers) return kByteLookupLanes;
  // At least a cache line, which is then prefetched once. Two registers at a time for 8-byte items,
  // so that indices fill a register of 4-byte values.
  return std::max(b.features.vector_bytes / std::min(widest, 4),
                  static_cast<int>(kCacheLine) / widest);
}

Value* Nest::has_traffic(Traffic traffic) {
  return b.CreateICmpEQ(frame.piece_word(offsetof(Piece, traffic)),
                        b.word(static_cast<std::int64_t>(traffic)));
}

bool Nest::may_overshoot() const {
  return program.rewritable && statement.condition < 0 && !program.reduces_row &&
         statement.destination.form.lookups.empty() && !is_long(statement);
}

bool Nest::overshoots(const Span& span) const {
  const Argument& width = statement.extents.back();
  const bool narrow = width.baked() && !program.banded &&
                      width.value * statement.destination.dtype.size <= kMaxOvershotRowBytes;
  if (span.room == nullptr || !may_overshoot() || (program.has_row && !narrow)) return false;
  // With the wrong segment, an index or a divisor could be bad.
  const AxisSet inner = kRealAxes & -axis_bit(program.position_axis());
  for (std::size_t id = 0; id < frame.axes.size(); ++id) {
    const Op op = statement.nodes[id].op;
    if ((op == Op::Lookup || row_of(op).divides) && (frame.axes[id] & inner) != 0) return false;
  }
  return natural_lanes() > 1;
}

Value* Nest::overshoot(const Span& span, Prefetcher& prefetcher, Body body) {
  const int axis = program.position_axis();
  const int step = program.has_row ? kUnroll : natural_lanes();
  Value* end =
      span.reach == nullptr ? span.last : b.larger(span.last, b.CreateAdd(span.first, span.reach));
  Value* stop = b.smaller(end, b.CreateSub(span.room, b.word(step - 1)));
  llvm::AllocaInst* next = b.variable(span.first);
  b.while_loop([&] { return b.CreateICmpSLT(b.get(next), stop); },
               [&] {
                 Value* at = b.get(next);
                 prefetcher.streams(span.outer, at, step);
                 if (!program.has_row) body(span.outer.bind(axis, at, step));
                 for (int k = 0; program.has_row && k < step; ++k)
                   for_each_in_row(span.outer.bind(axis, b.CreateNSWAdd(at, b.word(k))), body);
                 b.increase(next, b.word(step));
               });
  return b.get(next);
}

void Nest::for_each_point(const Span& span, bool fetch_destination, Body body) {
  const int axis = program.position_axis();
  Prefetcher prefetcher(frame, fetch_destination, axis);
  const int lanes = natural_lanes();
  if (overshoots(span)) {
    return b.loop(overshoot(span, prefetcher, body), span.last, 1,
                  [&](Value* at) { for_each_in_row(span.outer.bind(axis, at), body); });
  }
  if (program.has_row || statement.repeats(axis) || prefetcher.looks_ahead() || lanes == 1) {
    Span own = span;
    own.takes_vectors = !program.has_row && writes_side_by_side(frame, axis);
    return for_each_position(own, fetch_destination, [&](const Scope& position) {
      b.when(program.has_row ? position.enabled() : nullptr,
             [&] { for_each_in_row(position, body); });
    });
  }
  // Segments are mostly short, so their ends are worth narrower vectors.
  sweep(span.first, span.last, {lanes, program.walked >= 0 ? 4 : 1, 1}, [&](Value* at, int width) {
    if (width == lanes) prefetcher.streams(span.outer, at, width);
    body(span.outer.bind(axis, at, width));
  });
}

}  // namespace indexjit::cpu
