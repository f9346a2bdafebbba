// The parts that move a destination of halves to a float32 copy, and back.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kLanes = 16;

/// A signalling NaN stays one, unlike in a cast. Any update quiets it, and so shows as a change.
Number widen_exactly(Builder& b, Number halves, DType dtype) {
  const Number wide = cast(b, halves, dtype, f32);
  if (dtype.kind == Kind::BFloat) return wide;
  llvm::Type* words = Builder::widened(b.getInt32Ty(), halves.lanes());
  Value* half = b.CreateZExt(halves.real, words);
  Value* nan = b.CreateOr(b.CreateShl(b.CreateAnd(half, 0x8000), 16),
                          b.CreateOr(b.CreateShl(b.CreateAnd(half, 0x3ff), 13), 0x7f800000));
  return {b.CreateSelect(b.CreateFCmpUNO(wide.real, wide.real),
                         b.CreateBitCast(nan, wide.real->getType()), wide.real)};
}

/// Calls `body` with the places of the same elements in the destination and in the copy.
void for_each_element(Nest& nest, llvm::function_ref<void(const Place&, const Place&)> body) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const auto place = [&](std::size_t array, Value* at, int lanes, DType dtype) {
    return Place{b.at(frame.piece_pointer(array), b.CreateMul(at, b.word(dtype.size))), lanes,
                 dtype};
  };
  nest.sweep(
      frame.piece_word(offsetof(Piece, begin)), frame.piece_word(offsetof(Piece, end)), {kLanes, 1},
      [&](Value* at, int lanes) {
        body(place(offsetof(SumPiece, destination), at, lanes, nest.statement.destination.dtype),
             place(offsetof(SumPiece, totals), at, lanes, f32));
      });
}

}  // namespace

Value* emit_widen(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, [&](const Place& halves, const Place& totals) {
    store(b, totals, widen_exactly(b, load(b, halves), halves.dtype));
  });
  return b.word(0);
}

/// An element that no update has changed is never written: another thread may own it.
Value* emit_narrow(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, [&](const Place& halves, const Place& totals) {
    const Number total = load(b, totals);
    const Number rounded = cast(b, total, f32, halves.dtype);
    Value* same = same_bits(b, total, widen_exactly(b, load(b, halves), halves.dtype));
    store(b, halves, rounded, b.CreateNot(same));
  });
  return b.word(0);
}

Value* emit_round(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, [&](const Place& halves, const Place& totals) {
    store(b, halves, cast(b, load(b, totals), f32, halves.dtype));
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
