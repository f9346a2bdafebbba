// The part that sums into a private copy where one key takes much of the updates, as a background
// label does. Each of that key's adds would wait for the store of the one before. So they go to a
// few rows on the stack in turn, without a branch.
#include "compiler/llvm/maths.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

Value* emit_dominant(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Combine how = nest.statement.combine;
  const bool has_row = nest.program.has_row;
  const DType dtype = accumulator(nest.statement.destination.dtype);
  const std::int64_t scale = dtype.size / nest.statement.destination.dtype.size;
  const std::int64_t width = has_row ? nest.statement.extents.back().value : 1;
  Value* low = frame.piece_word(offsetof(SumPiece, first_offset));
  Value* base =
      b.at(frame.piece_pointer(offsetof(SumPiece, totals)), b.CreateMul(low, b.word(-scale)));
  if (scale == 1) frame.copy = base;
  Value* dominant = frame.piece_word(offsetof(SumPiece, dominant));
  Value* spares = b.local(b.getInt64Ty(), kDominantCopies * width);

  const auto row_of_key = [&](Value* key) { return b.at(base, b.CreateMul(key, b.word(scale))); };
  const auto spare_row = [&](Value* copy) {
    return b.at(spares, b.CreateMul(copy, b.word(width * dtype.size)));
  };
  const auto for_each_spare = [&](auto body) {
    b.loop(b.word(0), b.word(kDominantCopies), 1, [&](Value* copy) {
      for (std::int64_t column = 0; column < width; ++column)
        body(Place{b.at(spare_row(copy), b.word(column * dtype.size)), 1, dtype}, column);
    });
  };
  const auto add = [&](const Scope& position) {
    Value* key = position.key();
    Value* copy =
        b.CreateAnd(position.coordinate(nest.program.position_axis()), kDominantCopies - 1);
    Value* row = b.unpredictable(b.CreateICmpEQ(key, dominant), spare_row(copy), row_of_key(key));
    nest.for_each_in_row(position, [&](const Scope& point) {
      Value* column = has_row ? point.coordinate(nest.program.row_axis()) : b.word(0);
      accumulate(nest, point, b.at(row, b.CreateMul(column, b.word(dtype.size))));
    });
  };

  for_each_spare(
      [&](const Place& spare, std::int64_t) { store(b, spare, identity(b, how, dtype)); });
  for_each_span_with_maths(nest, [&](const Span& span) {
    Prefetcher(frame, false, nest.program.position_axis()).later_spans(span.outer);
    nest.for_each_position(span, scale == 1, [&](const Scope& position) {
      b.when(has_row ? position.enabled() : nullptr, [&] { add(position); });
    });
  });
  for_each_spare([&](const Place& spare, std::int64_t column) {
    update(b, how, {b.at(row_of_key(dominant), b.word(column * dtype.size)), 1, dtype},
           load(b, spare));
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
