// Runs a statement whose arrays are contiguous along different axes, a block at a time. Each
// crosswise array's block is transposed to or from the stack, so that all rows run in vectors. A
// plain copy seldom needs the stack: it transposes straight from the rows that it has looked up.
#include <llvm/Analysis/VectorUtils.h>

#include "compiler/llvm/parts.h"
#include "compiler/passes/tiles.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
/// A block should take several cache lines each way, and stay in L1.
constexpr int kBlockRowBytes = 256;
constexpr int kMaxBlockColumns = 128;
constexpr int kBlockBytes = kBlockRowBytes * kBlockPositions;
/// Without the stack, a block's columns are limited only by the lines that it leaves half written.
constexpr int kCopiedColumns = 512;
constexpr int kLongBlockPositions = 4 * kBlockPositions;
constexpr int kMinPositions = 4;
/// Bytes. Weaving stores faster than the hardware fetches the lines for that, even from L2.
constexpr int kWovenAhead = 1024;

constexpr int block_positions(bool is_long) {
  return is_long ? kLongBlockPositions : kBlockPositions;
}

/// Moves a block between rows, one for each position, and a crosswise array.
struct Transposer {
  Builder& b;
  int size;  ///< Of an item.
  bool to_array;
  llvm::function_ref<Value*(Value* position, int later)> row;  ///< At the block's first column.
  Value* array;
  Value* stride;  ///< Bytes from one column to the next in the array.
  bool fetches_rows = false;
  bool is_long = false;

  [[nodiscard]] int side() const { return kSquareBytes / size; }
  [[nodiscard]] llvm::Type* items(int count) const {
    return Builder::widened(b.getIntNTy(size * 8), count);
  }
  [[nodiscard]] Value* in_array(Value* position, Value* column) const {
    return b.at(b.at(array, b.CreateMul(column, stride)), b.CreateMul(position, b.word(size)));
  }
  [[nodiscard]] Value* in_row(Value* position, int later, Value* column) const {
    return b.at(row(position, later), b.CreateMul(column, b.word(size)));
  }

  void move_item(Value* position, Value* column) const {
    Value* far = in_array(position, column);
    Value* near = in_row(position, 0, column);
    b.CreateAlignedStore(b.CreateAlignedLoad(items(1), to_array ? near : far, kAnyAddress),
                         to_array ? far : near, kAnyAddress);
  }

  /// Moves `side()` columns of `count` positions, which fill some squares or part of one.
  void move_squares(Value* position, Value* column, int count) const {
    const int lanes = std::max(count, side());
    const auto piece = [&](int at) { return in_row(position, at, column); };
    std::vector<Value*> columns{in_array(position, column)};
    while (std::ssize(columns) < side()) columns.push_back(b.at(columns.back(), stride));

    std::vector<Value*> vectors;
    for (int k = 0; k < side(); ++k) {
      if (!to_array) {
        Value* some = b.CreateAlignedLoad(items(count), columns[k], kAnyAddress);
        vectors.push_back(
            b.CreateShuffleVector(some, llvm::createSequentialMask(0, count, lanes - count)));
        continue;
      }
      std::vector<Value*> pieces;
      for (int at = k; at < count; at += side())
        pieces.push_back(b.CreateAlignedLoad(items(side()), piece(at), kAnyAddress));
      vectors.push_back(pieces.empty()       ? llvm::PoisonValue::get(items(lanes))
                        : pieces.size() == 1 ? pieces[0]
                                             : llvm::concatenateVectors(b, pieces));
    }
    vectors = transpose_squares(b, std::move(vectors));
    for (int k = 0; k < side(); ++k) {
      if (to_array) {
        b.CreateAlignedStore(b.some_lanes(vectors[k], 0, count), columns[k], kAnyAddress);
        continue;
      }
      for (int at = k; at < count; at += side())
        b.CreateAlignedStore(b.some_lanes(vectors[k], at - k, side()), piece(at), kAnyAddress);
    }
  }

  /// For these columns, the array's next block; and now and then a later line of each row. The
  /// cache has no room for a next long block, so there the next columns take its place.
  void prefetch(Value* positions, Value* column) const {
    Value* start = is_long ? in_array(b.word(0), b.CreateAdd(column, b.word(side())))
                           : in_array(b.word(kBlockPositions), column);
    for (int k = 0; k < side(); ++k, start = b.at(start, stride)) {
      for (int byte = 0; byte < block_positions(is_long) * size; byte += kCacheLine)
        b.prefetch(b.at(start, b.word(byte)));
    }
    if (!fetches_rows) return;
    const int line = static_cast<int>(kCacheLine) / size;
    b.when(b.CreateIsNull(b.CreateAnd(column, line - 1)), [&] {
      Value* later = b.CreateAdd(column, b.word(std::int64_t{2} * line));
      b.loop(b.word(0), positions, 1,
             [&](Value* position) { b.prefetch(in_row(position, 0, later)); });
    });
  }

  /// Weaves `count` rows into an array that holds nothing between them, as in
  /// `pixels[:, [2, 1, 0]]` of separate planes. There are `lanes` columns or more.
  void weave(int count, int lanes, Value* columns) const {
    std::vector<Value*> rows;
    for (int at = 0; at < count; ++at) rows.push_back(row(b.word(0), at));
    b.loop(b.word(0), columns, lanes, [&](Value* start) {
      Value* column = b.smaller(start, b.CreateSub(columns, b.word(lanes)));
      for (int byte = 0; byte < count * lanes * size; byte += kCacheLine)
        b.prefetch(b.at(in_array(b.word(0), column), b.word(kWovenAhead + byte)));
      std::vector<Value*> pieces;
      for (Value* first : rows) {
        pieces.push_back(b.CreateAlignedLoad(
            items(lanes), b.at(first, b.CreateMul(column, b.word(size))), kAnyAddress));
      }
      b.CreateAlignedStore(b.CreateShuffleVector(llvm::concatenateVectors(b, pieces),
                                                 llvm::createInterleaveMask(lanes, count)),
                           in_array(b.word(0), column), kAnyAddress);
    });
  }

  void move_block(Nest& nest, Value* positions, Value* columns) const {
    const auto* baked = llvm::dyn_cast<llvm::ConstantInt>(stride);
    const int count = baked == nullptr ? 0 : static_cast<int>(baked->getSExtValue() / size);
    if (!to_array || count < 2 || !is_woven(count, size) || baked->getSExtValue() % size != 0)
      return move_any_block(nest, positions, columns);
    // Narrower items would need shuffles of bytes across a whole vector, which few targets have.
    const int lanes = size < 4 ? side() : b.features.vector_bytes / size;
    b.either(
        b.CreateAnd(b.CreateICmpEQ(positions, b.word(count)),
                    b.CreateICmpSGE(columns, b.word(lanes))),
        [&] { weave(count, lanes, columns); }, [&] { move_items(positions, columns); });
  }

  void move_items(Value* positions, Value* columns) const {
    b.loop(b.word(0), positions, 1, [&](Value* position) {
      b.loop(b.word(0), columns, 1, [&](Value* column) { move_item(position, column); });
    });
  }

  void move_any_block(Nest& nest, Value* positions, Value* columns) const {
    const int fewest = std::min(side(), kMinPositions);
    const auto by_squares = [&] {
      // The last squares overlap those before them, both ways.
      Value* whole = b.CreateAnd(positions, -fewest);
      b.loop(b.word(0), columns, side(), [&](Value* start) {
        Value* column = b.smaller(start, b.CreateSub(columns, b.word(side())));
        b.when(b.CreateNot(nest.has_traffic(Traffic::Cached)),
               [&] { prefetch(positions, column); });
        nest.sweep(b.word(0), whole, {b.features.vector_bytes / size, side(), fewest},
                   [&](Value* position, int count) { move_squares(position, column, count); });
        b.when(b.CreateICmpNE(whole, positions),
               [&] { move_squares(b.CreateSub(positions, b.word(fewest)), column, fewest); });
      });
    };
    b.either(b.CreateAnd(b.CreateICmpSGE(columns, b.word(side())),
                         b.CreateICmpSGE(positions, b.word(fewest))),
             by_squares, [&] { move_items(positions, columns); });
  }
};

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
               llvm::function_ref<Value*(Value*, int)> row, bool fetches_rows = false,
               bool is_long = false) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  const std::vector<bool> no_nodes(nest.statement.nodes.size());
  const Scope corner =
      block.outer.only(no_nodes).bind(axis, block.first).bind(axis + 1, band.first);
  const Transposer transposer{
      .b = b,
      .size = static_cast<int>(access.dtype.size),
      .to_array = access.written,
      .row = row,
      .array = corner.place(nest.frame.array(access.operand), access.form, access.dtype).pointer,
      .stride = nest.frame.number(access.form.coefficient(axis + 1)),
      .fetches_rows = fetches_rows,
      .is_long = is_long};
  transposer.move_block(nest, b.CreateSub(block.last, block.first),
                        b.CreateSub(band.last, band.first));
}

void copy_from_rows(Nest& nest, const Span& span, const Crosswise& destination) {
  Builder& b = nest.b;
  const Instruction& load = nest.statement.nodes[nest.statement.value];
  const bool far = nest.program.fetches[nest.statement.value].type == Fetch::Type::Rows;
  const bool is_long = nest.program.copy_route == CopyRoute::LongBlocks;
  Value* rows = b.local(b.getPtrTy(), block_positions(is_long));
  for_each_block(
      nest, span, block_positions(is_long), kCopiedColumns,
      [&](const Span& block, const Band& band) {
        b.loop(block.first, block.last, 1, [&](Value* at) {
          const Scope position = span.outer.bind(nest.program.position_axis(), at);
          Value* row =
              b.at(position.place(nest.frame.array(load.operand), load.form, load.dtype).pointer,
                   b.CreateMul(band.first, b.word(load.dtype.size)));
          b.CreateStore(row, b.word_at(rows, b.CreateSub(at, block.first)));
          for (int line = 0; far && line < 2; ++line)
            b.prefetch(b.at(row, b.word(line * kCacheLine)));
        });
        const auto row = [&](Value* position, int later) -> Value* {
          return b.CreateLoad(b.getPtrTy(), b.word_at(b.word_at(rows, position), b.word(later)));
        };
        transpose(nest, destination, block, band, row, far, is_long);
      });
}

}  // namespace

void in_transposed_blocks(Nest& nest, const Span& span,
                          llvm::function_ref<void(const Span&)> run_rows) {
  Builder& b = nest.b;
  std::vector<Crosswise> accesses = crosswise_accesses(nest.program);
  if (accesses.empty()) return run_rows(span);
  if (accesses[0].written && copies_from_rows(nest) && nest.program.copy_route != CopyRoute::Stack)
    return copy_from_rows(nest, span, accesses[0]);
  int widest = 1;
  for (Crosswise& each : accesses) {
    widest = std::max(widest, static_cast<int>(each.dtype.size));
    llvm::AllocaInst* stack = b.local(b.getInt8Ty(), kBlockBytes);
    stack->setAlignment(llvm::Align(kCacheLine));
    each.stack = stack;
  }
  const int columns = std::min(kMaxBlockColumns, kBlockRowBytes / widest);

  for_each_block(nest, span, kBlockPositions, columns, [&](const Span& block, const Band& band) {
    const auto through_stack = [&](const Crosswise& each) {
      const std::int64_t pitch = std::int64_t{columns} * each.dtype.size;
      transpose(nest, each, block, band, [&](Value* position, int later) {
        return b.at(b.at(each.stack, b.CreateMul(position, b.word(pitch))), b.word(later * pitch));
      });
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
