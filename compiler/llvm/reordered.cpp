// The parts that sum into scratch memory, and the one that merges it into the destination.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Of each copy at a time.
constexpr int kMergedBytes = 64;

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
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  const Place place{pointer, point.lanes(), dtype, step};
  const Number value = widened_value(nest, point);
  point.ordinary ? update_ordinary(b, how, place, value.real, point.enabled())
                 : update(b, how, place, value, point.enabled());
}

Value* emit_private(Nest& nest) {
  Builder& b = nest.b;
  const auto& to = nest.statement.destination;
  const std::int64_t scale = accumulator(to.dtype).size / to.dtype.size;
  Value* low = nest.frame.piece_word(offsetof(SumPiece, first_offset));
  Value* base =
      b.at(nest.frame.piece_pointer(offsetof(SumPiece, totals)), b.CreateMul(low, b.word(-scale)));
  if (scale == 1) nest.frame.copy = base;
  const auto add = [&](const Scope& point) {
    // Rows that are vectorised advance by a fixed step, so lane 0 places them all.
    Value* offset = b.some_lanes(point.offset(to.form), 0, 1);
    accumulate(nest, point, b.at(base, b.CreateMul(offset, b.word(scale))),
               vector_step(to.form, nest.statement.rank() - 1, to.dtype));
  };
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    in_transposed_blocks(nest, span,
                         [&](const Span& rows) { nest.for_each_point(rows, scale == 1, add); });
  });
  return b.word(0);
}

Value* emit_runs(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Combine how = nest.statement.combine;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  Value* nothing = b.spread(identity(b, how, dtype).real, kRunLanes);
  llvm::AllocaInst* current = b.variable(b.word(kNoKey));
  llvm::AllocaInst* total = b.variable(nothing);
  llvm::AllocaInst* logged = b.variable(b.word(0));

  const auto log_run = [&] {
    Value* entry = b.get(logged);
    b.return_if(b.CreateICmpEQ(entry, frame.piece_word(offsetof(SumPiece, capacity))), kOverflow);
    b.CreateStore(b.get(current), b.word_at(frame.piece_pointer(offsetof(Piece, keys)), entry));
    Value* slot = b.at(frame.piece_pointer(offsetof(SumPiece, totals)),
                       b.CreateMul(entry, b.word(dtype.size)));
    store(b, {slot, 1, dtype}, {reduce_lanes(b, how, dtype, b.get(total))});
    b.increase(logged, b.word(1));
    b.set(total, nothing);
  };
  const auto end_run = [&] {
    b.when(b.CreateICmpNE(b.get(current), b.word(kNoKey)), log_run, Odds::Likely);
  };
  const auto add = [&](Value* values) {
    b.set(total, combine(b, how, dtype, {b.get(total)}, {values}).real);
  };
  Value* spilled = b.local(b.getInt64Ty(), kRunLanes);
  // Splits a vector at each change of key. Its truths are kept as bits, which every target is good
  // at.
  const auto add_run_by_run = [&](Value* keys, Value* values, int lanes) {
    b.CreateAlignedStore(keys, spilled, llvm::Align(8));
    llvm::AllocaInst* pending = b.variable(b.word((1 << lanes) - 1));
    b.while_loop([&] { return b.CreateIsNotNull(b.get(pending)); },
                 [&] {
                   Value* lane =
                       b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b.get(pending), b.getTrue());
                   Value* key = b.load_word(spilled, lane);
                   b.when(b.CreateICmpNE(key, b.get(current)), end_run);
                   b.set(current, key);
                   Value* same = b.CreateICmpEQ(keys, b.spread(key, lanes));
                   b.set(pending, b.CreateAnd(b.get(pending), b.CreateNot(b.mask_bits(same))));
                   Value* own = b.CreateSelect(same, values, b.some_lanes(nothing, 0, lanes));
                   add(lanes == 1 ? b.CreateInsertElement(nothing, own, std::uint64_t{0}) : own);
                 });
  };
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    nest.sweep(span.first, span.last, {kRunLanes, 1}, [&](Value* at, int lanes) {
      const int axis = nest.program.position_axis();
      if (lanes > 1) Prefetcher(frame, false, axis).streams(span.outer, at, lanes);
      const Scope points = span.outer.bind(axis, at, lanes);
      Value* keys = points.key();
      // A skipped point has some valid key, and adds nothing to it.
      Value* values = b.spread(b.choose(points.enabled(), widened_value(nest, points).real,
                                        identity(b, how, dtype).real),
                               lanes);
      if (lanes == 1) return add_run_by_run(keys, values, lanes);
      b.either(
          b.any(b.CreateICmpNE(keys, b.spread(b.get(current), lanes))),
          [&] { add_run_by_run(keys, values, lanes); }, [&] { add(values); });
    });
  });
  end_run();
  return b.get(logged);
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
    if (b.features.avx512) return merge(pointer, total, b.CreateNot(same));
    // Elsewhere a masked store is slower than a loop over the lanes that change.
    const auto lane_by_lane = [&] {
      store(b, {spilled, total.lanes(), wide}, total);
      b.for_each_bit(b.mask_bits(b.CreateNot(same)), [&](Value* lane) {
        merge(item(pointer, lane, dtype), load(b, {item(spilled, lane, wide), 1, wide}), nullptr);
      });
    };
    b.either(b.any(same), lane_by_lane, [&] { merge(pointer, total, nullptr); });
  };

  b.loop(frame.piece_word(offsetof(Piece, begin)), frame.piece_word(offsetof(Piece, end)), 1,
         [&](Value* entry) {
           Value* row = b.at(frame.piece_pointer(offsetof(SumPiece, destination)),
                             b.load_word(frame.piece_pointer(offsetof(Piece, keys)), entry));
           nest.sweep(frame.piece_word(offsetof(Piece, first_column)),
                      frame.piece_word(offsetof(Piece, last_column)), {vector, 1},
                      [&](Value* column, int lanes) {
                        merge_changes(item(row, column, dtype),
                                      sum_of_copies(entry, column, lanes));
                      });
         });
  return b.word(0);
}

}  // namespace indexjit::cpu
