// The parts that move a destination of halves to a float32 copy, and back.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kLanes = 16;
/// Where a mask of halves takes a loop, each vector may cost a mispredicted branch.
constexpr int kMaskedLanes = 32;

/// A signalling NaN stays one, unlike in a cast. Any update quiets it, and so shows as a change.
Number widen_exactly(Builder& b, Number halves, DType dtype) {
  const Number wide = cast(b, halves, dtype, f32);
  if (dtype.kind == Kind::BFloat) return wide;
  llvm::AllocaInst* exact = b.variable(wide.real);
  // Without its sign, a NaN is a larger integer than infinity.
  Value* magnitude = b.CreateAnd(halves.real, 0x7fff);
  Value* is_nan = b.CreateICmpSGT(magnitude, Builder::constant_like(magnitude, 0x7c00));
  const auto keep_nans = [&] {
    Value* half = b.CreateZExt(halves.real, Builder::widened(b.getInt32Ty(), halves.lanes()));
    Value* nan = b.CreateOr(b.CreateShl(b.CreateAnd(half, 0x8000), 16),
                            b.CreateOr(b.CreateShl(b.CreateAnd(half, 0x3ff), 13), 0x7f800000));
    b.set(exact, b.CreateSelect(is_nan, b.CreateBitCast(nan, wide.real->getType()), wide.real));
  };
  b.when(b.any(is_nan), keep_nans, Odds::Unlikely);
  return {b.get(exact)};
}

/// Calls `body` with the places of the same elements in the destination and in the copy.
void for_each_element(Nest& nest, int vector,
                      llvm::function_ref<void(const Place&, const Place&)> body) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const auto place = [&](std::size_t array, Value* at, int lanes, DType dtype) {
    return Place{b.at(frame.piece_pointer(array), b.CreateMul(at, b.word(dtype.size))), lanes,
                 dtype};
  };
  nest.sweep(
      frame.piece_word(offsetof(Piece, begin)), frame.piece_word(offsetof(Piece, end)), {vector, 1},
      [&](Value* at, int lanes) {
        body(place(offsetof(SumPiece, destination), at, lanes, nest.statement.destination.dtype),
             place(offsetof(SumPiece, totals), at, lanes, f32));
      });
}

}  // namespace

Value* emit_widen(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, kLanes, [&](const Place& halves, const Place& totals) {
    store(b, totals, widen_exactly(b, load(b, halves), halves.dtype));
  });
  return b.word(0);
}

/// An element that no update has changed is never written: another thread may own it.
Value* emit_narrow(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, kMaskedLanes, [&](const Place& halves, const Place& totals) {
    const Number total = load(b, totals);
    const Number rounded = cast(b, total, f32, halves.dtype);
    Value* same = same_bits(b, total, widen_exactly(b, load(b, halves), halves.dtype));
    store(b, halves, rounded, b.CreateNot(same));
  });
  return b.word(0);
}

Value* emit_round(Nest& nest) {
  Builder& b = nest.b;
  for_each_element(nest, kLanes, [&](const Place& halves, const Place& totals) {
    store(b, halves, cast(b, load(b, totals), f32, halves.dtype));
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
