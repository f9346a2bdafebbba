// The part that sums by key, for updates that go to few destinations anywhere in a large range.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kLanes = driver::kHotLanes;

/// Finds the position's accumulators through the hash table.
void add_by_table(Nest& nest, const Scope& position) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  Value* key = position.key();
  Value* slot = b.CreateLShr(b.CreateMul(key, b.getInt64(driver::kHotMultiplier)),
                             64 - driver::kHotTableBits);
  Value* entry = b.at(frame.piece_pointer(offsetof(Piece, table)),
                      b.CreateMul(slot, b.word(sizeof(driver::HotEntry))));
  llvm::AllocaInst* rows = b.variable(b.CreateLoad(b.getPtrTy(), b.word_at(entry, b.word(1))));
  const auto miss = [&] {
    auto* type = llvm::FunctionType::get(b.getPtrTy(), {b.getPtrTy(), b.getInt64Ty()}, false);
    b.set(rows, b.CreateCall(type, frame.piece_pointer(offsetof(Piece, miss)), {frame.piece, key}));
    b.return_if(b.CreateIsNull(b.get(rows)), driver::kOverflow);
  };
  b.when(b.CreateICmpNE(b.load_word(entry, b.word(0)), key), miss, Odds::Unlikely);

  const bool has_row = nest.program.has_row;
  Value* size = b.word(accumulator(nest.statement.destination.dtype).size);
  Value* copies = has_row ? frame.piece_word(offsetof(Piece, copies)) : b.word(kLanes);
  Value* copy = b.CreateAnd(position.coordinate(nest.program.position_axis()),
                            b.CreateSub(copies, b.word(1)));
  Value* copy_bytes = has_row ? b.CreateMul(frame.piece_word(offsetof(Piece, width)), size) : size;
  Value* row = b.at(b.get(rows), b.CreateMul(copy, copy_bytes));
  nest.for_each_in_row(position, [&](const Scope& point) {
    Value* column = has_row ? point.coordinate(nest.program.row_axis()) : b.word(0);
    accumulate(nest, point, b.at(row, b.CreateMul(column, size)));
  });
}

/// Compares vectors of keys with each of the log's first `few` keys, whose copies are the lanes of
/// one accumulator. Returns the coordinate that it got to.
Value* add_by_comparing(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const int axis = nest.program.position_axis();
  const DType dtype = accumulator(nest.statement.destination.dtype);
  const int vectors = b.features.avx512 ? 4 : 1;  // As many as keep keys and values in registers.
  const int step = vectors * kLanes;
  Value* few = frame.piece_word(offsetof(Piece, few));
  Value* length = b.CreateAnd(b.CreateSub(span.last, span.first), b.word(-step));
  Value* stop = b.CreateAdd(span.first, b.CreateSelect(b.CreateIsNull(few), b.word(0), length));
  const auto shorten = [&](Value* key) {
    return b.CreateTrunc(key, key->getType()->getWithNewBitWidth(32));
  };

  b.loop(span.first, stop, step, [&](Value* at) {
    Prefetcher(frame, false, axis).streams(span.outer, at, step);
    std::vector<Value*> keys;
    std::vector<Number> values;
    std::vector<llvm::AllocaInst*> pending;
    for (int vector = 0; vector < vectors; ++vector) {
      const Scope points = span.outer.bind(axis, b.CreateAdd(at, b.word(vector * kLanes)), kLanes);
      keys.push_back(shorten(points.key()));
      values.push_back(spread(b, widened_value(nest, points), kLanes));
      pending.push_back(b.variable(b.spread(b.getTrue(), kLanes)));
    }
    b.loop(b.word(0), few, 1, [&](Value* entry) {
      Value* key =
          b.spread(shorten(b.load_word(frame.piece_pointer(offsetof(Piece, keys)), entry)), kLanes);
      Value* offset = b.CreateMul(entry, b.word(kLanes * dtype.size));
      const Place place{b.at(frame.piece_pointer(offsetof(Piece, scratch)), offset), kLanes, dtype};
      Number total = load(b, place);
      for (int vector = 0; vector < vectors; ++vector) {
        Value* same = b.CreateICmpEQ(keys[vector], key);
        total = choose(b, same, combine(b, nest.statement.combine, dtype, total, values[vector]),
                       total);
        b.set(pending[vector], b.CreateXor(b.get(pending[vector]), same));
      }
      store(b, place, total);
    });
    Value* bits = b.word(0);
    for (int vector = 0; vector < vectors; ++vector) {
      bits = b.CreateOr(bits, b.CreateShl(b.mask_bits(b.get(pending[vector])), vector * kLanes));
    }
    llvm::AllocaInst* missed = b.variable(bits);
    b.while_loop([&] { return b.CreateIsNotNull(b.get(missed)); },
                 [&] {
                   Value* lane =
                       b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b.get(missed), b.getTrue());
                   b.set(missed, b.CreateAnd(b.get(missed), b.CreateSub(b.get(missed), b.word(1))));
                   add_by_table(nest, span.outer.bind(axis, b.CreateAdd(at, lane)));
                 });
  });
  return stop;
}

}  // namespace

Value* emit_hot(Nest& nest) {
  const bool compares = !nest.program.has_row && nest.statement.condition < 0;
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    Value* first = compares ? add_by_comparing(nest, span) : span.first;
    const auto add = [&](const Scope& position) {
      nest.b.when(position.enabled(), [&] { add_by_table(nest, position); });
    };
    nest.for_each_position({span.outer, first, span.last, span.origin}, false, add, 1);
  });
  return nest.b.word(0);
}

}  // namespace indexjit::cpu
