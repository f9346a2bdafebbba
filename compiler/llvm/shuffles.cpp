#include "compiler/llvm/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/ir/error.h"

namespace indexjit::cpu {
namespace {

const llvm::Align kAnyAddress(1);
constexpr int kTableBytes = 256;

llvm::Type* bytes_type(Builder& b, int count) { return Builder::widened(b.getInt8Ty(), count); }

/// For each set of `lanes` truths, `width` numbers: the units that the kept lanes are made of.
Value* packing_table(Builder& b, int lanes, int units_per_lane, int width) {
  std::vector<std::uint8_t> table(static_cast<std::size_t>(width) << lanes);
  for (int truths = 0; truths < 1 << lanes; ++truths) {
    for (int unit = 0, to = truths * width; unit < lanes * units_per_lane; ++unit) {
      if ((truths >> (unit / units_per_lane) & 1) != 0)
        table[to++] = static_cast<std::uint8_t>(unit);
    }
  }
  return b.constant_table(text("packing.", lanes, ".", units_per_lane, ".", width), table);
}

/// Moves the lanes that the bits of `truths` select to the front. `values` has 8 or 16 bytes, or
/// with AVX2 32 bytes in lanes of 4 or more.
Value* pack(Builder& b, Value* values, Value* truths) {
  const int lanes = Builder::lanes_of(values);
  const int size = static_cast<int>(values->getType()->getScalarSizeInBits() / 8);
  const auto order = [&](int units_per_lane, int width) {
    Value* row =
        b.at(packing_table(b, lanes, units_per_lane, width), b.CreateMul(truths, b.word(width)));
    return b.CreateAlignedLoad(bytes_type(b, width), row, kAnyAddress);
  };
  if (lanes * size == 32) {
    llvm::Type* words = Builder::widened(b.getInt32Ty(), 8);
    return b.CreateIntrinsic(
        llvm::Intrinsic::x86_avx2_permd, {},
        {b.CreateBitCast(values, words), b.CreateZExt(order(size / 4, 8), words)});
  }
  Value* bytes = b.CreateBitCast(values, bytes_type(b, lanes * size));
  if (lanes * size == 8) bytes = llvm::concatenateVectors(b, {bytes, bytes});
  Value* packed = b.features.x86 ? b.CreateIntrinsic(llvm::Intrinsic::x86_ssse3_pshuf_b_128, {},
                                                     {bytes, order(size, 16)})
                                 : b.CreateIntrinsic(llvm::Intrinsic::aarch64_neon_tbl1,
                                                     {bytes->getType()}, {bytes, order(size, 16)});
  return b.some_lanes(packed, 0, lanes * size);
}

/// How many lanes of `size` bytes `pack` takes at a time; 1 where it would gain nothing.
int packed_lanes(const Features& features, int size, int lanes) {
  const int bytes = size >= 4 && features.vector_bytes >= 32 ? 32 : 16;
  const int packed = std::min({bytes / size, 8, lanes});
  return features.byte_shuffles && packed >= 4 && packed * size >= 8 ? packed : 1;
}

Value* compress_to(Builder& b, Value* pointer, Value* values, Value* keep) {
  const int lanes = Builder::lanes_of(values);
  if (values->getType()->getScalarSizeInBits() * lanes == 1024) {
    const auto half = [&](Value* whole, int first) {
      return b.some_lanes(whole, first, lanes / 2);
    };
    Value* count = compress_to(b, pointer, half(values, 0), half(keep, 0));
    Value* rest = b.CreateGEP(values->getType()->getScalarType(), pointer, count);
    return b.CreateAdd(count, compress_to(b, rest, half(values, lanes / 2), half(keep, lanes / 2)));
  }
  Value* packed = b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_compress, {values->getType()},
                                    {values, values, keep});
  b.CreateAlignedStore(packed, pointer, kAnyAddress);
  return b.count_truths(keep);
}

/// 32 lookups. A shuffle gives 0 for a negative index, so row r of a half takes part for indices
/// from 16 r on. Each row holds its difference from the one before, and the differences add up.
Value* look_up_by_rows(Builder& b, const ByteTable& rows, Value* indices) {
  constexpr int kHalf = kTableBytes / 16 / 2;
  Value* low = nullptr;
  Value* high = nullptr;
  Value* within = b.CreateAnd(indices, 0x7f);
  for (int row = 0; row < kHalf; ++row) {
    const auto add = [&](Value* sum, Value* table) {
      Value* part = b.CreateIntrinsic(llvm::Intrinsic::x86_avx2_pshuf_b, {}, {table, within});
      return sum == nullptr ? part : b.CreateXor(sum, part);
    };
    low = add(low, rows[row]);
    high = add(high, rows[kHalf + row]);
    within = b.CreateSub(within, rows.back());
  }
  return b.CreateSelect(b.CreateIsNeg(indices), high, low);
}

}  // namespace

Value* append(Builder& b, Value* pointer, Value* values, Value* keep) {
  const int lanes = Builder::lanes_of(values);
  llvm::Type* item = values->getType()->getScalarType();
  const int size = static_cast<int>(item->getScalarSizeInBits() / 8);
  if (b.features.avx512 && size * lanes >= 16 && (size >= 4 || b.features.byte_permutes)) {
    return compress_to(b, pointer, values, keep);
  }
  const int group = packed_lanes(b.features, size, lanes);
  Value* kept = b.word(0);
  Value* all_truths = b.mask_bits(keep);
  for (int first = 0; first < lanes; first += group) {
    Value* truths = b.CreateAnd(b.CreateLShr(all_truths, first), (1 << group) - 1);
    Value* some = b.some_lanes(values, first, group);
    b.CreateAlignedStore(group == 1 ? some : pack(b, some, truths),
                         b.CreateGEP(item, pointer, kept), kAnyAddress);
    kept = b.CreateAdd(kept, b.count_bits(truths));
  }
  return kept;
}

bool looks_up_bytes_faster(const Features& features, std::int64_t index_size) {
  // By rows, 16 bytes take about as many instructions as 16 loads and stores do. So that takes
  // wider vectors, and indices that needn't be narrowed much.
  return features.byte_permutes || (features.x86 && features.vector_bytes >= 32 && index_size <= 2);
}

ByteTable load_byte_table(Builder& b, Value* table, Value* size) {
  Value* copy = b.local(b.getInt8Ty(), kTableBytes);
  b.CreateAlignedStore(llvm::Constant::getNullValue(bytes_type(b, kTableBytes)), copy, kAnyAddress);
  b.CreateMemCpy(copy, kAnyAddress, table, kAnyAddress, size);
  const int width = b.features.byte_permutes ? 64 : 16;
  const auto row = [&](int start) {
    return b.CreateAlignedLoad(bytes_type(b, width), b.at(copy, b.word(start)), kAnyAddress);
  };
  ByteTable rows;
  for (int start = 0; start < kTableBytes; start += width) {
    Value* own = row(start);
    if (!b.features.byte_permutes) {
      if (start % (kTableBytes / 2) != 0) own = b.CreateXor(own, row(start - width));
      own = llvm::concatenateVectors(b, {own, own});
    }
    rows.push_back(own);
  }
  if (!b.features.byte_permutes) {
    // The step between rows, which is 16. If LLVM could see that, it would hold a multiple of it in
    // a register for each row, and spill the table.
    Value* step = b.CreateAdd(b.CreateLShr(size, 62), b.word(width));
    rows.push_back(b.spread(b.CreateTrunc(step, b.getInt8Ty()), 32));
  }
  return rows;
}

Value* look_up_bytes(Builder& b, const ByteTable& table, Value* indices) {
  indices = b.CreateTrunc(indices, bytes_type(b, kByteLookupLanes));
  if (!b.features.byte_permutes) {
    return llvm::concatenateVectors(b, {look_up_by_rows(b, table, b.some_lanes(indices, 0, 32)),
                                        look_up_by_rows(b, table, b.some_lanes(indices, 32, 32))});
  }
  const auto half = [&](int first) {
    return b.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_qi_512, {},
                             {table[first], indices, table[first + 1]});
  };
  return b.CreateSelect(b.CreateIsNeg(indices), half(2), half(0));
}

/// Each round interleaves vector k with the one half way down, which every target can do within
/// 16 bytes in one instruction. As many rounds as the side has bits make a transposition.
std::vector<Value*> transpose_squares(Builder& b, std::vector<Value*> vectors) {
  const int side = static_cast<int>(vectors.size());
  const int lanes = Builder::lanes_of(vectors[0]);
  const auto interleaving = [&](int from) {
    llvm::SmallVector<int, 64> picks;
    for (int lane = 0; lane < lanes; ++lane) {
      picks.push_back(lane / side * side + from + lane % side / 2 + lane % 2 * lanes);
    }
    return picks;
  };
  for (int round = 1; round < side; round *= 2) {
    std::vector<Value*> next;
    for (int k = 0; k < side / 2; ++k) {
      for (const int from : {0, side / 2}) {
        next.push_back(
            b.CreateShuffleVector(vectors[k], vectors[k + side / 2], interleaving(from)));
      }
    }
    vectors = std::move(next);
  }
  return vectors;
}

/// Each round takes the even parts of two neighbours, and their odd ones.
std::vector<Value*> transpose_parts(Builder& b, std::vector<Value*> vectors) {
  const int parts = static_cast<int>(vectors.size());
  const int lanes = Builder::lanes_of(vectors[0]);
  const int side = lanes / parts;
  for (int round = 1; round < parts; round *= 2) {
    std::vector<Value*> next;
    for (const int odd : {0, 1}) {
      llvm::SmallVector<int, 64> picks;
      for (int lane = 0; lane < lanes; ++lane)
        picks.push_back((lane / side * 2 + odd) * side + lane % side);
      for (int k = 0; k < parts; k += 2)
        next.push_back(b.CreateShuffleVector(vectors[k], vectors[k + 1], picks));
    }
    vectors = std::move(next);
  }
  return vectors;
}

}  // namespace indexjit::cpu
