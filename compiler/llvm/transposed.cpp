// Runs a statement whose arrays are contiguous along different axes, a block at a time. Each
// crosswise array's block is transposed to or from the stack, so that all rows run in vectors. A
// plain copy seldom needs the stack: it transposes straight from the rows that it has looked up.
#include "compiler/llvm/parts.h"
#include "compiler/llvm/transposer.h"
#include "compiler/passes/tiles.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
/// A block should take several cache lines each way, and stay in L1.
constexpr int kBlockRowBytes = 256;
constexpr int kLongBlockRowBytes = 128;
constexpr int kMaxBlockColumns = 128;
/// Without the stack, a block's columns are limited only by the lines that it leaves half written.
constexpr int kCopiedColumns = 512;
/// A set of L1 has 8 or 12 lines.
constexpr int kFewRows = 12;

struct Crosswise {
  const Argument& operand;
  const Address& form;
  DType dtype;
  bool written;
  Value* stack = nullptr;
};

std::vector<Crosswise> crosswise_accesses(const Program& program) {
  const auto& s = program.statement;
  std::vector<Crosswise> accesses;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    if (program.fetches[id].type != Fetch::Type::Crosswise) continue;
    accesses.push_back({s.nodes[id].operand, s.nodes[id].form, s.nodes[id].dtype, false});
  }
  if (program.fetches.back().type == Fetch::Type::Crosswise) {
    accesses.push_back({s.destination.operand, s.destination.form, s.destination.dtype, true});
  }
  return accesses;
}

/// Covers the span and the band with blocks of this size.
void for_each_block(Nest& nest, const Span& span, int positions, int columns,
                    llvm::function_ref<void(const Span&, const Band&)> body) {
  Builder& b = nest.b;
  const Band whole = nest.band();
  b.loop(whole.first, whole.last, columns, [&](Value* column) {
    const Band band{column, b.smaller(b.CreateAdd(column, b.word(columns)), whole.last)};
    b.loop(span.first, span.last, positions, [&](Value* first) {
      Value* last = b.smaller(b.CreateAdd(first, b.word(positions)), span.last);
      body({span.outer, first, last, span.origin}, band);
    });
  });
}

void transpose(Nest& nest, const Crosswise& access, const Span& block, const Band& band,
               RowStart row, bool fetches_rows = false, CopyRoute route = {}) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  const std::vector<bool> no_nodes(nest.statement.nodes.size());
  const Scope corner =
      block.outer.only(no_nodes).bind(axis, block.first).bind(axis + 1, band.first);
  move_block(
      {.b = b,
       .size = static_cast<int>(access.dtype.size),
       .to_array = access.written,
       .row = row,
       .array = corner.place(nest.frame.array(access.operand), access.form, access.dtype).pointer,
       .stride = nest.frame.number(access.form.coefficient(axis + 1)),
       .positions = b.CreateSub(block.last, block.first),
       .columns = b.CreateSub(band.last, band.first),
       .prefetches = b.CreateNot(nest.has_traffic(Traffic::Cached)),
       .fetches_rows = fetches_rows,
       .is_long = route.is_long,
       .is_crowded = route.is_long && (!route.by_stack || access.dtype.size >= 4)});
}

Value* block_on_stack(Builder& b, int bytes) {
  llvm::AllocaInst* stack = b.local(b.getInt8Ty(), bytes);
  stack->setAlignment(llvm::Align(kCacheLine));
  return stack;
}

/// The rows of a block in which they lie `pitch` bytes apart.
auto rows_at(Builder& b, Value* block, std::int64_t pitch) {
  return [&b, block, pitch](Value* position, int later) {
    return b.at(b.at(block, b.CreateMul(position, b.word(pitch))), b.word(later * pitch));
  };
}

/// Copies so many bytes of a row, and may prefetch the next as many. Those go to L2, since the
/// rows would push each other out of L1.
void copy_whole_part(Builder& b, Value* to, Value* from, int bytes, bool prefetches) {
  llvm::Type* vector = Builder::widened(b.getInt64Ty(), b.features.vector_bytes / 8);
  for (int at = 0; at < bytes; at += b.features.vector_bytes) {
    b.CreateAlignedStore(b.CreateAlignedLoad(vector, b.at(from, b.word(at)), kAnyAddress),
                         b.at(to, b.word(at)), kAnyAddress);
    if (prefetches && at % kCacheLine == 0)
      b.prefetch(b.at(from, b.word(bytes + at + kCacheLine - 1)), Keep::InL2);
  }
}

/// Whether so few of the listed rows differ that one set of the cache holds a line of each. It
/// counts their hashes, and so may err low.
Value* are_few(Builder& b, Value* rows, Value* count) {
  constexpr int kHashBits = 6;  // One word has a bit for each.
  llvm::AllocaInst* seen = b.variable(b.word(0));
  b.loop(b.word(0), count, 1, [&](Value* at) {
    Value* product = b.CreateMul(b.load_word(rows, at), b.getInt64(kHashMultiplier));
    b.set(seen,
          b.CreateOr(b.get(seen), b.CreateShl(b.word(1), b.CreateLShr(product, 64 - kHashBits))));
  });
  return b.CreateICmpSLE(b.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, b.get(seen)),
                         b.word(kFewRows));
}

/// For rows that would crowd the cache: copies a part of each to the stack, and transposes from
/// there.
void copy_through_stack(Nest& nest, const Crosswise& destination, const Span& block,
                        const Band& band, RowStart row, bool far) {
  Builder& b = nest.b;
  const std::int64_t size = destination.dtype.size;
  const bool is_long = nest.program.copy_route.is_long;
  const int pitch = is_long ? kLongBlockRowBytes : kBlockRowBytes;
  const auto on_stack = rows_at(b, block_on_stack(b, block_positions(is_long) * pitch), pitch);
  b.loop(band.first, band.last, pitch / size, [&](Value* first) {
    const Band part{first, b.smaller(b.CreateAdd(first, b.word(pitch / size)), band.last)};
    Value* skipped = b.CreateMul(b.CreateSub(first, band.first), b.word(size));
    Value* bytes = b.CreateMul(b.CreateSub(part.last, first), b.word(size));
    Value* is_whole = b.CreateICmpEQ(bytes, b.word(pitch));
    b.loop(b.word(0), b.CreateSub(block.last, block.first), 1, [&](Value* position) {
      Value* to = on_stack(position, 0);
      Value* from = b.at(row(position, 0), skipped);
      b.either(
          is_whole, [&] { copy_whole_part(b, to, from, pitch, far); },
          [&] { b.CreateMemCpy(to, kAnyAddress, from, kAnyAddress, bytes); }, Odds::Likely);
    });
    transpose(nest, destination, block, part, on_stack, false, nest.program.copy_route);
  });
}

void copy_from_rows(Nest& nest, const Span& span, const Crosswise& destination) {
  Builder& b = nest.b;
  const Instruction& load = nest.statement.nodes[nest.statement.value];
  const bool far = nest.program.fetches[nest.statement.value].type == Fetch::Type::Rows;
  const CopyRoute route = nest.program.copy_route;
  const int positions = block_positions(route.is_long);
  Value* rows = b.local(b.getPtrTy(), positions);
  const auto row = [&](Value* position, int later) -> Value* {
    return b.CreateLoad(b.getPtrTy(), b.word_at(b.word_at(rows, position), b.word(later)));
  };
  for_each_block(nest, span, positions, kCopiedColumns, [&](Span block, const Band& band) {
    // Part of a square costs more than a whole one, so a short last block begins earlier.
    Value* latest = b.CreateSub(block.last, b.word(kSquareBytes / load.dtype.size));
    block.first = b.larger(span.first, b.smaller(block.first, latest));
    b.loop(block.first, block.last, 1, [&](Value* at) {
      const Scope position = span.outer.bind(nest.program.position_axis(), at);
      Value* start =
          b.at(position.place(nest.frame.array(load.operand), load.form, load.dtype).pointer,
               b.CreateMul(band.first, b.word(load.dtype.size)));
      b.CreateStore(start, b.word_at(rows, b.CreateSub(at, block.first)));
      for (int line = 0; far && line < 2; ++line)
        b.prefetch(b.at(start, b.word(line * kCacheLine)));
    });
    if (!route.by_stack) return transpose(nest, destination, block, band, row, far, route);
    b.either(
        are_few(b, rows, b.CreateSub(block.last, block.first)),
        [&] { transpose(nest, destination, block, band, row, false, route); },
        [&] { copy_through_stack(nest, destination, block, band, row, far); });
  });
}

}  // namespace

void in_transposed_blocks(Nest& nest, const Span& span,
                          llvm::function_ref<void(const Span&)> run_rows) {
  Builder& b = nest.b;
  std::vector<Crosswise> accesses = crosswise_accesses(nest.program);
  if (accesses.empty()) return run_rows(span);
  if (accesses[0].written && copies_from_rows(nest)) return copy_from_rows(nest, span, accesses[0]);
  int widest = 1;
  for (Crosswise& each : accesses) {
    widest = std::max(widest, static_cast<int>(each.dtype.size));
    each.stack = block_on_stack(b, kBlockPositions * kBlockRowBytes);
  }
  const int columns = std::min(kMaxBlockColumns, kBlockRowBytes / widest);

  for_each_block(nest, span, kBlockPositions, columns, [&](const Span& block, const Band& band) {
    const auto through_stack = [&](const Crosswise& each) {
      transpose(nest, each, block, band,
                rows_at(b, each.stack, std::int64_t{columns} * each.dtype.size));
    };
    Scope outer = span.outer;
    Value* skipped = b.CreateAdd(b.CreateMul(block.first, b.word(columns)), band.first);
    for (const Crosswise& each : accesses) {
      const std::int64_t size = each.dtype.size;
      Value* origin = b.at(each.stack, b.CreateMul(skipped, b.word(-size)));
      outer = outer.redirected(each.form, origin, columns * size);
      if (!each.written) through_stack(each);
    }
    nest.block = band;
    run_rows({outer, block.first, block.last, span.origin});
    nest.block.reset();
    if (accesses.back().written) through_stack(accesses.back());
  });
}

}  // namespace indexjit::cpu
