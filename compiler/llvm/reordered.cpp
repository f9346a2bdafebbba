// The parts that sum into scratch memory, and the one that merges it into the destination.
#include <llvm/Analysis/VectorUtils.h>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// The same on every CPU, so that all of them sum a run alike.
constexpr int kRunLanes = 16;

Value* reduce_lanes(Builder& b, Combine how, DType dtype, Value* vector) {
  for (int half = Builder::lanes_of(vector) / 2; half > 0; half /= 2) {
    const auto from = [&](int first) {
      return Number{
          half == 1 ? b.CreateExtractElement(vector, first)
                    : b.CreateShuffleVector(vector, llvm::createSequentialMask(first, half, 0))};
    };
    vector = combine(b, how, dtype, from(0), from(half)).real;
  }
  return vector;
}

}  // namespace

Number widened_value(Nest& nest, const Scope& point) {
  const DType dtype = nest.statement.destination.dtype;
  return cast(nest.b, point.value(), dtype, accumulator(dtype));
}

void accumulate(Nest& nest, const Scope& point, Value* pointer) {
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = nest.statement.destination.dtype;
  const Place place{pointer, point.lanes(), accumulator(dtype)};
  const Number value = widened_value(nest, point);
  Value* enabled = point.enabled();
  if (how < Combine::Min || !is_real(dtype) || point.lanes() > 1)
    return update(b, how, place, value, enabled);
  // With many updates to each element, most change nothing, and one comparison shows that.
  b.when(enabled, [&] {
    Value* current = load(b, place).real;
    Value* may_win = how == Combine::Max ? b.CreateFCmpUGE(value.real, current)
                                         : b.CreateFCmpULE(value.real, current);
    b.when(may_win, [&] { update(b, how, place, value); }, Odds::Unlikely);
  });
}

Value* emit_private(Nest& nest) {
  Builder& b = nest.b;
  const auto& to = nest.statement.destination;
  const std::int64_t scale = accumulator(to.dtype).size / to.dtype.size;
  Value* low = nest.frame.piece_word(offsetof(Piece, low));
  Value* base =
      b.at(nest.frame.piece_pointer(offsetof(Piece, scratch)), b.CreateMul(low, b.word(-scale)));
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    nest.for_each_point(span, false, [&](const Scope& point) {
      // Rows that are vectorised are contiguous, so lane 0 places them all.
      Value* offset = point.offset(to.form);
      if (Builder::lanes_of(offset) > 1) offset = b.CreateExtractElement(offset, std::uint64_t{0});
      accumulate(nest, point, b.at(base, b.CreateMul(offset, b.word(scale))));
    });
  });
  return b.word(0);
}

Value* emit_runs(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Combine how = nest.statement.combine;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  Value* nothing = b.spread(identity(b, how, dtype).real, kRunLanes);
  llvm::AllocaInst* current = b.variable(frame.piece_word(offsetof(Piece, low)));
  llvm::AllocaInst* total = b.variable(nothing);
  llvm::AllocaInst* logged = b.variable(b.word(0));

  const auto end_run = [&] {
    Value* entry = b.get(logged);
    b.return_if(b.CreateICmpEQ(entry, frame.piece_word(offsetof(Piece, high))), driver::kOverflow);
    b.CreateStore(b.get(current), b.word_at(frame.piece_pointer(offsetof(Piece, keys)), entry));
    Value* slot =
        b.at(frame.piece_pointer(offsetof(Piece, scratch)), b.CreateMul(entry, b.word(dtype.size)));
    store(b, {slot, 1, dtype}, {reduce_lanes(b, how, dtype, b.get(total))});
    b.increase(logged, b.word(1));
    b.set(total, nothing);
  };
  nest.for_each_span(Scope(frame), [&](const Span& span) {
    nest.sweep(span.first, span.last, {kRunLanes, 1}, [&](Value* at, int lanes) {
      const int axis = nest.program.position_axis();
      if (lanes > 1) Prefetcher(frame, false, axis).streams(span.outer, at, lanes);
      const Scope points = span.outer.bind(axis, at, lanes);
      Value* keys = b.spread(points.key(), kRunLanes);
      Value* values = b.spread(widened_value(nest, points).real, kRunLanes);
      llvm::AllocaInst* pending =
          b.variable(b.CreateICmpULT(b.iota(kRunLanes, 8), b.spread(b.getInt8(lanes), kRunLanes)));
      const auto take_current = [&] {
        Value* same =
            b.CreateAnd(b.get(pending), b.CreateICmpEQ(keys, b.spread(b.get(current), kRunLanes)));
        b.set(total,
              combine(b, how, dtype, {b.get(total)}, {b.CreateSelect(same, values, nothing)}).real);
        b.set(pending, b.CreateXor(b.get(pending), same));
      };
      take_current();
      b.while_loop([&] { return b.any(b.get(pending)); },
                   [&] {
                     end_run();
                     Value* lane = b.CreateBinaryIntrinsic(
                         llvm::Intrinsic::cttz, b.mask_bits(b.get(pending)), b.getTrue());
                     b.set(current, b.CreateExtractElement(keys, lane));
                     take_current();
                   });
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
  Value* copies = frame.piece_word(offsetof(Piece, copies));
  Value* width = frame.piece_word(offsetof(Piece, width));
  const int vector =
      std::max(std::min(b.features.vector_bytes / static_cast<int>(wide.size), 16), 1);

  b.loop(frame.piece_word(offsetof(Piece, begin)), frame.piece_word(offsetof(Piece, end)), 1,
         [&](Value* entry) {
           Value* row = b.at(frame.piece_pointer(offsetof(Piece, destination)),
                             b.load_word(frame.piece_pointer(offsetof(Piece, keys)), entry));
           nest.sweep(
               frame.piece_word(offsetof(Piece, low)), frame.piece_word(offsetof(Piece, high)),
               {vector, 1}, [&](Value* column, int lanes) {
                 const auto partial = [&](Value* copy) {
                   Value* index = b.CreateAdd(
                       b.CreateMul(b.CreateAdd(b.CreateMul(entry, copies), copy), width), column);
                   return Place{b.at(frame.piece_pointer(offsetof(Piece, scratch)),
                                     b.CreateMul(index, b.word(wide.size))),
                                lanes, wide};
                 };
                 const Number first = load(b, partial(b.word(0)));
                 llvm::AllocaInst* real = b.variable(first.real);
                 llvm::AllocaInst* imaginary =
                     is_complex(wide) ? b.variable(first.imaginary) : nullptr;
                 const auto total = [&] {
                   return Number{b.get(real), imaginary == nullptr ? nullptr : b.get(imaginary)};
                 };
                 b.loop(b.word(1), copies, 1, [&](Value* copy) {
                   const Number sum = combine(b, how, wide, total(), load(b, partial(copy)));
                   b.set(real, sum.real);
                   if (imaginary != nullptr) b.set(imaginary, sum.imaginary);
                 });
                 Value* changes = b.CreateNot(same_bits(b, total(), identity(b, how, wide)));
                 const Place place{b.at(row, b.CreateMul(column, b.word(dtype.size))), lanes,
                                   dtype};
                 const Number current = cast(b, load(b, place, changes), dtype, wide);
                 store(b, place, cast(b, combine(b, how, wide, current, total()), wide, dtype),
                       changes);
               });
         });
  return b.word(0);
}

}  // namespace indexjit::cpu
