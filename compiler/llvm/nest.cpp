#include "compiler/llvm/nest.h"

#include <algorithm>

namespace indexjit::cpu {
namespace {

constexpr std::int64_t kCacheLine = 64;
/// Enough misses in flight to fill the memory system, and few enough lines to stay in L1.
constexpr int kElementsAhead = 64;
constexpr int kNarrowRowsAhead = 32;
constexpr int kWideRowsAhead = 8;
/// Past this much of a row, the hardware's own prefetcher has caught on.
constexpr std::int64_t kRowPrefetchBytes = 512;

}  // namespace

Nest::Nest(Builder& builder, const Program& program)
    : frame(builder, program),
      b(builder),
      program(program),
      statement(program.statement),
      key_nodes(destination_nodes(program.statement)) {}

void Nest::for_each_span(const Scope& root, llvm::function_ref<void(const Span&)> body) {
  const int axis = program.position_axis();
  Value* begin = frame.piece_word(offsetof(driver::Piece, begin));
  Value* end = frame.piece_word(offsetof(driver::Piece, end));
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

Scope Nest::at_position(Value* number) {
  Scope scope(frame);
  for (int level = program.position_axis(); level > 0; --level) {
    scope = scope.bind(level, b.CreateURem(number, frame.extent(level)));
    number = b.CreateUDiv(number, frame.extent(level));
  }
  return scope.bind(0, number);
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
  const int axis = statement.rank() - 1;
  int widest =
      statement.writes() ? static_cast<int>(accumulator(statement.destination.dtype).size) : 1;
  const auto scattered = [&](const Address& form, DType dtype) {
    const Argument stride = form.coefficient(axis);
    return (!stride.is(0) && !stride.is(dtype.size)) ||
           std::ranges::any_of(form.lookups, [&](const auto& term) {
             return (frame.axes[term.id] & axis_bit(axis)) != 0;
           });
  };
  if (statement.writes() && scattered(statement.destination.form, statement.destination.dtype))
    return 1;
  bool from_registers = false;
  for (int id = 0; id < std::ssize(statement.nodes); ++id) {
    const Instruction& node = statement.nodes[id];
    if ((frame.axes[id] & axis_bit(axis)) == 0) continue;
    if (node.op == Op::FloorDivide || node.op == Op::Modulo) return 1;
    if (node.op == Op::Lookup && node.mode == Mode::Wrap) return 1;
    if (node.op != Op::Load) continue;
    if (shuffles(frame, id)) {
      from_registers = true;
    } else if (scattered(node.form, node.dtype) && (!b.features.avx512 || node.dtype.size < 4)) {
      return 1;
    }
    widest = std::max(widest, static_cast<int>(node.dtype.size));
  }
  if (from_registers) return 64;
  // Two registers at a time for 8-byte items, so that indices fill a register of 4-byte values.
  return std::max(b.features.vector_bytes / std::min(widest, 4), 1);
}

void Nest::for_each_row_chunk(llvm::function_ref<void(Value*, int)> body) {
  if (!program.has_row) return body(nullptr, 1);
  const Argument& width = statement.extents.back();
  const int lanes = natural_lanes();
  if (width.baked() && width.value <= 64 && lanes > 1) {
    return body(b.word(0), static_cast<int>(width.value));
  }
  if (width.baked() && width.value <= 4) {
    for (int column = 0; column < width.value; ++column) body(b.word(column), 1);
    return;
  }
  sweep(b.word(0), frame.number(width), {lanes, lanes / 4, 1}, body);
}

void Nest::for_each_in_row(const Scope& position, Body body) {
  const int axis = program.row_axis();
  for_each_row_chunk([&](Value* at, int lanes) {
    if (at == nullptr) return body(position);
    if (fetches(Fetch::Type::Elements, false)) {
      for (int lane = 0; lane < lanes; ++lane) {
        prefetch(position, axis, b.CreateAdd(at, b.word(kElementsAhead + lane)), false);
      }
    }
    body(position.bind(axis, at, lanes));
  });
}

void Nest::for_each_position(const Span& span, bool fetch_destination, Body body) {
  const int ahead = lookahead(fetch_destination);
  b.loop(span.first, span.last, 1, [&](Value* at) {
    if (ahead > 0) prefetch_position(span.outer, b.CreateAdd(at, b.word(ahead)), fetch_destination);
    body(span.outer.bind(program.position_axis(), at));
  });
}

void Nest::for_each_point(const Span& span, bool fetch_destination, Body body) {
  const int axis = program.position_axis();
  if (program.has_row || statement.repeats(axis) || lookahead(fetch_destination) > 0) {
    return for_each_position(span, fetch_destination, [&](const Scope& position) {
      b.when(program.has_row ? position.enabled() : nullptr,
             [&] { for_each_in_row(position, body); });
    });
  }
  sweep(span.first, span.last, {natural_lanes(), 1},
        [&](Value* at, int lanes) { body(span.outer.bind(axis, at, lanes)); });
}

bool Nest::fetches(Fetch::Type type, bool fetch_destination) const {
  const auto end = program.fetches.end() - (fetch_destination ? 0 : 1);
  return std::ranges::find(program.fetches.begin(), end, type, &Fetch::type) != end;
}

int Nest::lookahead(bool fetch_destination) {
  if (!program.has_row)
    return fetches(Fetch::Type::Elements, fetch_destination) ? kElementsAhead : 0;
  if (fetches(Fetch::Type::Window, fetch_destination)) return 1;
  if (!fetches(Fetch::Type::Rows, fetch_destination)) return 0;
  const Argument& width = statement.extents.back();
  const bool narrow = width.baked() && width.value * statement.destination.dtype.size <= kCacheLine;
  return narrow ? kNarrowRowsAhead : kWideRowsAhead;
}

void Nest::prefetch_position(const Scope& outer, Value* coordinate, bool fetch_destination) {
  prefetch(outer, program.position_axis(), coordinate, fetch_destination);
}

void Nest::prefetch(const Scope& outer, int axis, Value* coordinate, bool fetch_destination) {
  const int count = static_cast<int>(statement.nodes.size());
  const auto form_of = [&](int id) -> const Address& {
    return id == count ? statement.destination.form : statement.nodes[id].form;
  };
  std::vector<int> accesses;
  std::vector<bool> wanted(count);
  for (int id = 0; id < count + (fetch_destination ? 1 : 0); ++id) {
    const Fetch::Type type = program.fetches[id].type;
    const bool by_row = type == Fetch::Type::Rows || type == Fetch::Type::Window;
    if (axis == statement.rank() - 1 ? type != Fetch::Type::Elements : !by_row) continue;
    accesses.push_back(id);
    for (const auto& term : form_of(id).lookups) wanted[term.id] = true;
  }
  wanted = with_inputs(statement.nodes, std::move(wanted));
  Value* inside = b.smaller(coordinate, b.CreateSub(frame.extent(axis), b.word(1)));
  const Scope later = outer.speculative().only(wanted).bind(axis, inside);

  for (const int id : accesses) {
    const Fetch& fetch = program.fetches[id];
    const auto& to = statement.destination;
    Value* base = frame.array(id == count ? to.operand : statement.nodes[id].operand);
    const DType dtype = id == count ? to.dtype : statement.nodes[id].dtype;
    Value* start = later.place(base, form_of(id), dtype).pointer;
    if (fetch.type == Fetch::Type::Elements) {
      b.prefetch(start);
    } else if (fetch.type == Fetch::Type::Rows) {
      prefetch_row(start, form_of(id), dtype);
    } else {
      start = b.at(start, frame.number(fetch.low));
      b.loop(b.word(0), frame.number(fetch.bytes), kCacheLine,
             [&](Value* byte) { b.prefetch(b.at(start, byte)); });
    }
  }
}

void Nest::prefetch_row(Value* start, const Address& form, DType dtype) {
  if (!form.coefficient(program.row_axis()).is(dtype.size)) return b.prefetch(start);
  const Argument& width = statement.extents.back();
  if (width.baked()) {
    const std::int64_t bytes = std::min(width.value * dtype.size, kRowPrefetchBytes);
    for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine)
      b.prefetch(b.at(start, b.word(byte)));
    if (bytes > 16) b.prefetch(b.at(start, b.word(bytes - 1)));
    return;
  }
  Value* bytes =
      b.smaller(b.CreateMul(frame.number(width), b.word(dtype.size)), b.word(kRowPrefetchBytes));
  b.loop(b.word(0), bytes, kCacheLine, [&](Value* byte) { b.prefetch(b.at(start, byte)); });
  b.prefetch(b.at(start, b.CreateSub(bytes, b.word(1))));
}

}  // namespace indexjit::cpu
