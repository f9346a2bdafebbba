// The parts that sum into scratch memory, and the one that merges it into the destination.
#include "compiler/llvm/masked_moves.h"
#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Of each copy at a time.
constexpr int kMergedBytes = 64;
/// What is left of a row, or all of a narrow one, goes in vectors of so many.
constexpr int kFewMergedLanes = 8;
/// The keys of a log lie anywhere in the destination, so their rows are prefetched.
constexpr int kEntriesAhead = 12;
constexpr int kMostLoopedLanes = 2;

}  // namespace

Value* reduce_lanes(Builder& b, Combine how, DType dtype, Value* vector) {
  for (int half = Builder::lanes_of(vector) / 2; half > 0; half /= 2) {
    vector =
        combine(b, how, dtype, {b.some_lanes(vector, 0, half)}, {b.some_lanes(vector, half, half)})
            .real;
  }
  return vector;
}

Number widened_value(Nest& nest, const Scope& point) {
  const DType dtype = nest.statement.destination.dtype;
  return cast(nest.b, point.value(), dtype, accumulator(dtype));
}

void accumulate(Nest& nest, const Scope& point, Value* pointer, int step) {
  const DType dtype = accumulator(nest.statement.destination.dtype);
  update_point(nest, point, {pointer, point.lanes(), dtype, step}, widened_value(nest, point));
}

Value* emit_private(Nest& nest) {
  Builder& b = nest.b;
  const auto& to = nest.statement.destination;
  const std::int64_t scale = accumulator(to.dtype).size / to.dtype.size;
  Value* low = nest.frame.piece_word(offsetof(SumPiece, first_offset));
  Value* base =
      b.at(nest.frame.piece_pointer(offsetof(SumPiece, totals)), b.CreateMul(low, b.word(-scale)));
  if (scale == 1) nest.frame.copy = base;
  // Each call has its part of a copy to itself.
  if (nest.statement.combine == Combine::Max && is_real(to.dtype) && scale == 1 &&
      !nest.program.has_row)
    nest.watch_for_minus_zero(nest.frame.piece_word(offsetof(SumPiece, has_minus_zero)));
  const auto add = [&](const Scope& point) {
    if (!point.ordinary) nest.look_for_minus_zero(point.value().real);
    // Rows that are vectorised advance by a fixed step, so lane 0 places them all.
    Value* offset = b.some_lanes(point.offset(to.form), 0, 1);
    accumulate(nest, point, b.at(base, b.CreateMul(offset, b.word(scale))),
               vector_step(to.form, nest.statement.rank() - 1, to.dtype));
  };
  if (lists_twins(nest)) {
    for_each_listed_twin(nest, scale == 1, add);
    return b.word(0);
  }
  nest.hoist_columns();
  nest.first_position = sieve(nest, add);
  for_each_span_with_maths(nest, [&](const Span& span) {
    Prefetcher(nest.frame, false, nest.program.position_axis()).later_spans(span.outer);
    if (scatters_masked_rows(nest)) {
      return for_each_masked_row(nest, span, scale == 1, [&](const Scope& row) {
        b.when(row.enabled(), [&] { nest.for_each_in_row(row, add); });
      });
    }
    if (unrolls_tiles(nest)) return for_each_tiled_point(nest, span, scale == 1, add);
    in_transposed_blocks(nest, span,
                         [&](const Span& rows) { nest.for_each_point(rows, scale == 1, add); });
  });
  return nest.met_minus_zero();
}

/// Elements whose total is the identity are neither read nor written.
Value* emit_merge(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Combine how = nest.statement.combine;
  const DType dtype = nest.statement.destination.dtype;
  const DType wide = accumulator(dtype);
  Value* copies = frame.piece_word(offsetof(SumPiece, copies));
  Value* width = frame.piece_word(offsetof(SumPiece, width));
  const int vector = std::clamp(kMergedBytes / static_cast<int>(wide.size), 1, 32);
  Value* spilled = b.local(b.getInt8Ty(), kMergedBytes);
  const auto item = [&](Value* items, Value* index, DType type) {
    return b.at(items, b.CreateMul(index, b.word(type.size)));
  };

  const auto sum_of_copies = [&](Value* entry, Value* column, int lanes) {
    const auto partial = [&](Value* copy) {
      Value* row = b.CreateMul(b.CreateAdd(b.CreateMul(entry, copies), copy), width);
      Value* totals = frame.piece_pointer(offsetof(SumPiece, totals));
      return load(b, {item(totals, b.CreateAdd(row, column), wide), lanes, wide});
    };
    const Number first = partial(b.word(0));
    llvm::AllocaInst* real = b.variable(first.real);
    llvm::AllocaInst* imaginary = is_complex(wide) ? b.variable(first.imaginary) : nullptr;
    const auto total = [&] {
      return Number{b.get(real), imaginary == nullptr ? nullptr : b.get(imaginary)};
    };
    b.loop(b.word(1), copies, 1, [&](Value* copy) {
      const Number sum = combine(b, how, wide, total(), partial(copy));
      b.set(real, sum.real);
      if (imaginary != nullptr) b.set(imaginary, sum.imaginary);
    });
    return total();
  };
  const auto merge = [&](Value* pointer, Number total, Value* mask) {
    const Place place{pointer, total.lanes(), dtype};
    const Number current = cast(b, load(b, place, mask), dtype, wide);
    store(b, place, cast(b, combine(b, how, wide, current, total), wide, dtype), mask);
  };
  const auto merge_changes = [&](Value* pointer, Number total) {
    Value* same = same_bits(b, total, identity(b, how, wide));
    if (total.lanes() == 1)
      return b.when(b.CreateNot(same), [&] { merge(pointer, total, nullptr); });
    const auto masked = [&] { merge(pointer, total, b.CreateNot(same)); };
    if (b.features.avx512) return masked();
    // Elsewhere a masked store can be slower than a loop over a few lanes that change.
    const auto lane_by_lane = [&] {
      store(b, {spilled, total.lanes(), wide}, total);
      b.for_each_bit(b.mask_bits(b.CreateNot(same)), [&](Value* lane) {
        merge(item(pointer, lane, dtype), load(b, {item(spilled, lane, wide), 1, wide}), nullptr);
      });
    };
    const auto in_part = [&] {
      if (!has_masked_moves(b, part_type(b, dtype))) return lane_by_lane();
      b.either(b.CreateICmpSGT(b.count_truths(b.CreateNot(same)), b.word(kMostLoopedLanes)), masked,
               lane_by_lane);
    };
    b.either(b.any(same), in_part, [&] { merge(pointer, total, nullptr); });
  };

  Value* end = frame.piece_word(offsetof(Piece, end));
  const auto row_of_entry = [&](Value* entry) {
    return b.at(frame.piece_pointer(offsetof(SumPiece, destination)),
                b.load_word(frame.piece_pointer(offsetof(Piece, keys)), entry));
  };
  const auto for_each_entry = [&](llvm::function_ref<void(Value*, Value*)> body) {
    b.loop(frame.piece_word(offsetof(Piece, begin)), end, 1,
           [&](Value* entry) { body(entry, row_of_entry(entry)); });
  };
  Value* first_column = frame.piece_word(offsetof(Piece, first_column));
  Value* last_column = frame.piece_word(offsetof(Piece, last_column));
  const auto merge_any = [&] {
    for_each_entry([&](Value* entry, Value* row) {
      Value* later = row_of_entry(
          b.smaller(b.CreateAdd(entry, b.word(kEntriesAhead)), b.CreateSub(end, b.word(1))));
      b.prefetch(item(later, b.CreateSub(last_column, b.word(1)), dtype));
      nest.sweep(first_column, last_column, {vector, std::min(vector, kFewMergedLanes), 1},
                 [&](Value* column, int lanes) {
                   if (lanes == vector) b.prefetch(item(later, column, dtype));
                   merge_changes(item(row, column, dtype), sum_of_copies(entry, column, lanes));
                 });
    });
  };
  // A log of runs has many short entries, on which those loops would spend most of their time.
  const Argument own_width =
      nest.program.has_row ? nest.statement.extents.back() : Argument{.value = 1};
  const auto merge_runs = [&] {
    for_each_entry([&](Value* entry, Value* row) {
      Value* totals = item(frame.piece_pointer(offsetof(SumPiece, totals)),
                           b.CreateMul(entry, b.word(own_width.value)), wide);
      for (int column = 0; column < own_width.value; ++column) {
        merge_changes(item(row, b.word(column), dtype),
                      load(b, {item(totals, b.word(column), wide), 1, wide}));
      }
    });
  };
  const auto is = [&](Value* number, std::int64_t n) { return b.CreateICmpEQ(number, b.word(n)); };
  if (own_width.baked() && own_width.value <= kMaxRunWidth) {
    b.either(b.CreateAnd({is(copies, 1), is(width, own_width.value), is(first_column, 0),
                          is(last_column, own_width.value)}),
             merge_runs, merge_any);
  } else {
    merge_any();
  }
  return b.word(0);
}

}  // namespace indexjit::cpu
