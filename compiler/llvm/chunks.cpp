// The members of `Nest` that cover one row, in chunks of vectors or element by element.
#include <algorithm>
#include <bit>

#include "compiler/llvm/gathered.h"
#include "compiler/llvm/nest.h"

namespace indexjit::cpu {
namespace {

/// In a row of this many bytes, stores that straddle cache lines cost more than a short first
/// chunk.
constexpr int kMinAlignedRow = 1024;
/// A statement of more nodes gets only one width of vectors.
constexpr std::size_t kMostRepeatedNodes = 512;
/// Short rows that are in the cache are added to a third faster in vectors of this many bytes than
/// in whole cache lines, on Zen 5.
constexpr int kCachedAddBytes = 32;

/// Whether short rows of values are added, just as they are, to a table in the core's cache.
bool adds_in_cache(const Program& program) {
  const auto& s = program.statement;
  const DType dtype = s.destination.dtype;
  return s.extents.back().value * dtype.size <= 4 * kCacheLine && s.combine == Combine::Add &&
         s.nodes[s.value].op == Op::Load && !is_half(dtype) &&
         s.destination.form.coefficient(program.row_axis()).is(dtype.size) &&
         program.fetches.back().type == Fetch::Type::Demand;
}

/// Covers [first, last) with the widest vectors that fit, of which the last overlaps the one
/// before. The last width is 1.
void overlapping(Nest& nest, Value* first, Value* last, llvm::ArrayRef<int> widths,
                 llvm::function_ref<void(Value*, int)> body) {
  Builder& b = nest.b;
  const int lanes = widths.front();
  if (lanes == 1) return nest.sweep(first, last, {1}, body);
  Value* final = b.CreateSub(last, b.word(lanes));
  b.either(
      b.CreateICmpSLE(first, final),
      [&] { b.loop(first, last, lanes, [&](Value* at) { body(b.smaller(at, final), lanes); }); },
      [&] { overlapping(nest, first, last, widths.drop_front(), body); });
}

}  // namespace

void Nest::in_registers(int lanes, int most, llvm::function_ref<void(int, int)> body) const {
  const int size =
      statement.writes() ? static_cast<int>(accumulator(statement.destination.dtype).size) : 8;
  for (int done = 0; done < lanes;) {
    const int rest = std::min(lanes - done, most);
    const int count = rest * size <= b.features.vector_bytes
                          ? rest
                          : static_cast<int>(std::bit_floor<unsigned>(rest));
    body(done, count);
    done += count;
  }
}

void Nest::for_each_row_chunk(llvm::function_ref<void(Value*, int, Value*)> body, int at_once) {
  program.has_row ? chunks_of(band(), body, at_once) : body(nullptr, 1, nullptr);
}

void Nest::chunks_of(Band columns, llvm::function_ref<void(Value*, int, Value*)> body,
                     int at_once) {
  const Argument& width = statement.extents.back();
  const int lanes = natural_lanes();
  const auto whole = [&](Value* at, int count) { body(at, count, nullptr); };
  auto& [first, last] = columns;
  Value* start = first;
  if (!program.banded && width.baked() && width.value <= kMaxUnrolledRow && lanes > 1) {
    const auto all = static_cast<int>(width.value);
    if (at_once > 1 || is_long(statement)) return whole(b.word(0), all);
    const int most =
        adds_in_cache(program) ? kCachedAddBytes / statement.destination.dtype.size : all;
    return in_registers(all, most, [&](int done, int count) { whole(b.word(done), count); });
  }
  if (!program.banded && width.baked() &&
      (statement.twins || (width.value <= kUnroll && !is_long(statement)))) {
    for (int column = 0; column < width.value; ++column) whole(b.word(column), 1);
    return;
  }
  if (at_once > 1 && lanes > 1 && !is_long(statement)) {
    sweep(first, last, {at_once * lanes, std::min(at_once, 4) * lanes, 2 * lanes}, whole);
    first = b.CreateSub(last, b.CreateAnd(b.CreateSub(last, first), 2 * lanes - 1));
  }
  // The lanes that a mask leaves out still wait for their cache line, or for a recent store to it.
  // That makes narrow rows four times slower on Zen 5. So masks are only for where a narrower
  // vector would take another pass over many rows, or another copy of much code.
  if (!b.features.avx512 || lanes == 1 || (at_once == 1 && !is_long(statement))) {
    llvm::SmallVector<int, 4> widths{lanes};
    if (lanes >= 8 && statement.nodes.size() <= kMostRepeatedNodes) {
      widths.push_back(lanes / 4);
      if (lanes > 16) widths.push_back(4);
    }
    if (lanes > 1) widths.push_back(1);
    return program.rewritable ? overlapping(*this, first, last, widths, whole)
                              : sweep(first, last, widths, whole);
  }
  sweep(first, last, {lanes}, whole);
  Value* rest = b.CreateAnd(b.CreateSub(last, first), lanes - 1);
  b.when(b.CreateIsNotNull(rest), [&] {
    // It ends with the row, if that is long enough, and so reaches into no other line.
    Value* at = b.larger(b.CreateSub(last, b.word(lanes)), start);
    const auto bytes = [&](Value* word) {
      return b.spread(b.CreateTrunc(word, b.getInt8Ty()), lanes);
    };
    Value* done = b.CreateSub(b.CreateSub(last, rest), at);
    body(at, lanes, b.CreateICmpULT(b.CreateSub(b.iota(lanes, 8), bytes(done)), bytes(rest)));
  });
}

void Nest::from_aligned_column(Value* row, llvm::function_ref<void(Band)> body) {
  const Band whole = band();
  const std::int64_t size = statement.destination.dtype.size;
  Value* start =
      b.CreatePtrToInt(b.at(row, b.CreateMul(whole.first, b.word(size))), b.getInt64Ty());
  Value* lead =
      b.CreateUDiv(b.CreateAnd(b.CreateNeg(start), b.features.vector_bytes - 1), b.word(size));
  Value* pays = b.CreateAnd(
      b.CreateIsNotNull(lead),
      b.CreateICmpSGE(b.CreateSub(whole.last, whole.first), b.word(kMinAlignedRow / size)));
  pays = b.CreateAnd(pays, has_traffic(Traffic::Cached));  // Rows from memory gain nothing.
  llvm::AllocaInst* first = b.variable(whole.first);
  llvm::AllocaInst* last =
      b.variable(b.CreateSelect(pays, b.CreateAdd(whole.first, lead), whole.last));
  b.while_loop([&] { return b.CreateICmpSLT(b.get(first), whole.last); },
               [&] {
                 body({b.get(first), b.get(last)});
                 b.set(first, b.get(last));
                 b.set(last, whole.last);
               });
}

void Nest::hoist_columns() {
  const int axis = program.row_axis();
  const Argument& width = statement.extents.back();
  if (!program.has_row || program.reduces_row || statement.twins || program.banded ||
      !width.baked() || width.value > kMostFixedColumns || natural_lanes() > 1 ||
      program.walked >= 0 || !has_fixed_columns(statement, frame.axes))
    return;
  for (int column = 0; column < width.value; ++column) {
    const Scope own = Scope(frame).bind(axis, b.word(column));
    auto& cells = columns_.emplace_back();
    for (int id = 0; id < std::ssize(statement.nodes); ++id) {
      if (frame.axes[id] == axis_bit(axis)) cells.emplace_back(id, own.cell(id));
    }
  }
}

void Nest::for_each_hoisted_column(const Scope& position, Body body) {
  const auto count = static_cast<int>(columns_.size());
  prefetch_columns(b, position, b.word(0), count);
  Prefetcher prefetcher(frame, false, program.row_axis());
  if (prefetcher.looks_ahead()) {
    b.when(b.CreateNot(has_traffic(Traffic::Cached)), [&] {
      const Outlook outlook = prefetcher.outlook(position, b.word(count), prefetcher.lookahead());
      for (int column = 0; column < count; ++column)
        prefetcher.ahead_of(outlook, b.word(column), true);
    });
  }
  for (int column = 0; column < count; ++column) {
    Scope point = position;
    for (const auto& [id, cell] : columns_[column]) point = point.given(id, cell);
    body(point.bind(program.row_axis(), b.word(column)));
  }
}

void Nest::for_each_in_row(const Scope& position, Body body, Value* row) {
  if (!program.has_row) return body(position);
  const int axis = program.row_axis();
  if (!columns_.empty()) return for_each_hoisted_column(position, body);
  const Argument& width = statement.extents.back();
  const auto [first, last] = band();
  if (natural_lanes() > 1 || statement.twins ||
      (width.baked() && width.value <= kUnroll && !program.banded)) {
    if (!width.baked()) {  // A row that ends on a vector's edge may still reach into another line.
      prefetch_columns(b, position, b.CreateSub(last, b.word(1)), 1);
    }
    Prefetcher prefetcher(frame, false, axis);
    std::optional<Outlook> outlook;
    if (((program.runs_on | program.short_axes) & axis_bit(axis)) != 0 && !statement.twins)
      outlook = prefetcher.outlook(position, last, prefetcher.lookahead());
    const auto chunk = [&](Value* at, int lanes, Value* active) {
      prefetch_columns(b, position, at, lanes);
      if (outlook)
        b.when(b.CreateNot(has_traffic(Traffic::Cached)),
               [&] { prefetcher.ahead_of(*outlook, at, true); });
      body(position.bind(axis, at, lanes, active));
    };
    const auto& to = statement.destination;
    if (row == nullptr || width.baked() || block || program.tiled || !statement.reduces() ||
        !to.form.coefficient(axis).is(to.dtype.size))
      return for_each_row_chunk(chunk);
    return from_aligned_column(row, [&](Band columns) { chunks_of(columns, chunk, 1); });
  }
  if (looks_up_along(statement.nodes, frame.axes, axis)) {
    Prefetcher prefetcher(frame, false, axis);
    return scalar_loop({.outer = position,
                        .first = first,
                        .last = last,
                        .origin = nullptr,
                        .takes_vectors = writes_side_by_side(frame, axis)},
                       prefetcher, body);
  }
  sweep(first, last, {unroll(), 1}, [&](Value* at, int count) {
    prefetch_columns(b, position, at, count);
    for (int k = 0; k < count; ++k) body(position.bind(axis, b.CreateNSWAdd(at, b.word(k))));
  });
}

}  // namespace indexjit::cpu
