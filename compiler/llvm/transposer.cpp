#include "compiler/llvm/transposer.h"

#include <llvm/Analysis/VectorUtils.h>

#include "compiler/llvm/shuffles.h"
#include "templates/cpu/job.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
constexpr int kMinPositions = 4;
/// Bytes. Weaving stores faster than the hardware fetches the lines for that, even from L2.
constexpr int kWovenAhead = 1024;
/// A tile of narrower items doesn't fit the registers.
constexpr int kMinTiledSize = 4;

/// Stores to more lines of one set of L1 wait for each other, where a set has 8 or 12.
constexpr int kMostColumnsInSet = 8;

struct Transposer : Transposition {
  [[nodiscard]] int side() const { return kSquareBytes / size; }
  [[nodiscard]] int vector_lanes() const {
    const int lanes = b.features.vector_bytes / size;
    return is_crowded && size >= kMinTiledSize ? std::min(lanes, kMostColumnsInSet) : lanes;
  }
  [[nodiscard]] int fewest() const { return std::min(side(), kMinPositions); }
  [[nodiscard]] bool takes_tiles() const {
    return to_array && size >= kMinTiledSize && vector_lanes() > side();
  }
  /// How many columns go through all positions together.
  [[nodiscard]] int step() const { return takes_tiles() ? vector_lanes() : side(); }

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

  /// Moves a tile to the array: as many columns and positions as a vector has lanes. That takes
  /// fewer instructions than its squares, since each load is a whole vector.
  void move_tile(Value* position, Value* column) const {
    std::vector<std::vector<Value*>> squares;
    for (int first = 0; first < vector_lanes(); first += side()) {
      std::vector<Value*> vectors;
      for (int at = first; at < first + side(); ++at) {
        vectors.push_back(
            b.CreateAlignedLoad(items(vector_lanes()), in_row(position, at, column), kAnyAddress));
      }
      squares.push_back(transpose_squares(b, std::move(vectors)));
    }
    Value* start = in_array(position, column);
    Value* jump = b.CreateMul(stride, b.word(side()));
    for (int k = 0; k < side(); ++k, start = b.at(start, stride)) {
      std::vector<Value*> parts;
      for (const auto& each : squares) parts.push_back(each[k]);
      Value* to = start;
      for (Value* vector : transpose_parts(b, std::move(parts))) {
        b.CreateAlignedStore(vector, to, kAnyAddress);
        to = b.at(to, jump);
      }
    }
  }

  /// For these columns, the array's next block; and now and then a later line of each row. The
  /// cache has no room for a next long block, so there the next columns take its place.
  void prefetch(Value* column) const {
    Value* start = is_long ? in_array(b.word(0), b.CreateAdd(column, b.word(step())))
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
  void weave(int count, int lanes) const {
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

  void move_items() const {
    b.loop(b.word(0), positions, 1, [&](Value* position) {
      b.loop(b.word(0), columns, 1, [&](Value* column) { move_item(position, column); });
    });
  }

  /// Takes `count` positions at a time from `first` on, until at most `spare` are left, and gives
  /// the first of those. The last pass may overlap the one before it.
  Value* take(Value* first, int count, int spare, Value* possible,
              llvm::function_ref<void(Value*)> body) const {
    Value* latest = b.CreateSub(positions, b.word(count));
    Value* wanted =
        b.CreateAnd(b.CreateAdd(b.CreateSub(positions, first), b.word(count - 1 - spare)), -count);
    Value* end = b.CreateSelect(b.both(possible, b.CreateIsNotNeg(latest)),
                                b.CreateAdd(first, b.larger(wanted, b.word(0))), first);
    b.loop(first, end, count, [&](Value* position) { body(b.smaller(position, latest)); });
    return end;
  }

  /// Moves `side()` columns, from the position `first` on.
  void move_band(Value* first, Value* start) const {
    Value* column = b.smaller(start, b.CreateSub(columns, b.word(side())));
    std::vector<int> counts{vector_lanes(), side(), fewest()};
    counts.erase(std::ranges::unique(counts).begin(), counts.end());
    for (std::size_t k = 0; k < counts.size(); ++k) {
      // A narrower pass costs little less, so one of those must be enough for the rest.
      const int spare = k + 1 < counts.size() ? counts[k + 1] : 0;
      first = take(first, counts[k], spare, nullptr,
                   [&](Value* position) { move_squares(position, column, counts[k]); });
    }
  }

  /// The same from the first position on, by way of the stack, so that each column's stores follow
  /// each other.
  void stage_band(Value* start) const {
    const int pitch = block_positions(is_long) * size;
    llvm::AllocaInst* stack = b.local(b.getInt8Ty(), side() * pitch);
    stack->setAlignment(llvm::Align(kCacheLine));
    Value* column = b.smaller(start, b.CreateSub(columns, b.word(side())));
    Transposer staged = *this;
    staged.array = b.at(stack, b.CreateMul(column, b.word(-pitch)));
    staged.stride = b.word(pitch);
    staged.move_band(b.word(0), column);
    Value* bytes = b.CreateMul(positions, b.word(size));
    const auto copy = [&](Value* length) {
      b.loop(b.word(0), b.word(side()), 1, [&](Value* k) {
        b.CreateMemCpy(in_array(b.word(0), b.CreateAdd(column, k)), kAnyAddress,
                       b.at(stack, b.CreateMul(k, b.word(pitch))), kAnyAddress, length);
      });
    };
    b.either(
        b.CreateICmpEQ(bytes, b.word(pitch)), [&] { copy(b.word(pitch)); }, [&] { copy(bytes); },
        Odds::Likely);
  }

  void move_vectors() const {
    b.loop(b.word(0), columns, step(), [&](Value* start) {
      Value* end = b.smaller(b.CreateAdd(start, b.word(step())), columns);
      const auto for_each_band = [&](llvm::function_ref<void(Value*)> body) {
        takes_tiles() ? b.loop(start, end, side(), body) : body(start);
      };
      b.when(prefetches, [&] { for_each_band([&](Value* column) { prefetch(column); }); });
      if (is_crowded && side() > kMostColumnsInSet) return stage_band(start);
      Value* first = b.word(0);
      if (takes_tiles()) {
        Value* column = b.CreateSub(end, b.word(step()));
        first = take(first, step(), 0, b.CreateIsNotNeg(column),
                     [&](Value* position) { move_tile(position, column); });
      }
      b.when(b.CreateICmpSLT(first, positions),
             [&] { for_each_band([&](Value* column) { move_band(first, column); }); });
    });
  }
};

}  // namespace

void move_block(const Transposition& block) {
  const Transposer transposer{block};
  Builder& b = block.b;
  const int size = block.size;
  const auto by_items = [&] { transposer.move_items(); };
  const auto* baked = llvm::dyn_cast<llvm::ConstantInt>(block.stride);
  const int count = baked == nullptr ? 0 : static_cast<int>(baked->getSExtValue() / size);
  if (!block.to_array || count < 2 || !is_woven(count, size) || baked->getSExtValue() % size != 0) {
    return b.either(
        b.CreateAnd(b.CreateICmpSGE(block.columns, b.word(transposer.side())),
                    b.CreateICmpSGE(block.positions, b.word(transposer.fewest()))),
        [&] { transposer.move_vectors(); }, by_items);
  }
  // Narrower items would need shuffles of bytes across a whole vector, which few targets have.
  const int lanes = size < 4 ? transposer.side() : transposer.vector_lanes();
  b.either(
      b.CreateAnd(b.CreateICmpEQ(block.positions, b.word(count)),
                  b.CreateICmpSGE(block.columns, b.word(lanes))),
      [&] { transposer.weave(count, lanes); }, by_items);
}

}  // namespace indexjit::cpu
