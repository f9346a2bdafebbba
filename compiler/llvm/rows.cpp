// Writes one position's row, and copies rows by whole cache lines.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

using driver::Traffic;

constexpr std::int64_t kLine = 64;
/// Bytes from which `memcpy` beats a loop within the cache, and a streamed row's ends hardly count.
constexpr std::int64_t kLongRow = 1024;

/// Whether each row is a plain copy of neighbouring bytes, too long to unroll or of any length.
bool copies_rows(const Nest& nest) {
  const auto& s = nest.statement;
  const int row = nest.program.row_axis();
  if (row < 0 || s.combine != Combine::Set || s.condition >= 0) return false;
  const Instruction& value = s.nodes[s.value];
  const auto runs_along_row = [&](const Address& form) {
    return form.coefficient(row).is(value.dtype.size) &&
           std::ranges::none_of(form.lookups, [&](const auto& term) {
             return (nest.frame.axes[term.id] & axis_bit(row)) != 0;
           });
  };
  const auto others_vary = std::ranges::count_if(nest.frame.axes, [&](AxisSet axes) {
                             return (axes & axis_bit(row)) != 0;
                           }) > 1;
  const Argument& width = s.extents.back();
  return value.op == Op::Load && value.dtype == s.destination.dtype && !others_vary &&
         runs_along_row(value.form) && runs_along_row(s.destination.form) &&
         (!width.baked() || width.value > kMaxUnrolledRow);
}

Value* has_traffic(Nest& nest, Traffic traffic) {
  return nest.b.CreateICmpEQ(nest.frame.piece_word(offsetof(Piece, traffic)),
                             nest.b.word(static_cast<std::int64_t>(traffic)));
}

/// A copy of `bytes` bytes, a positive multiple of `item`, between rows that don't overlap.
struct Copy {
  Builder& b;
  Value *to, *from, *bytes;
  std::int64_t item;
  const std::vector<LaterRow>& later_rows;

  llvm::StoreInst* move(Value* at, std::int64_t size, std::int64_t alignment = 1) const {
    llvm::Type* type =
        size <= 8 ? b.getIntNTy(size * 8) : Builder::widened(b.getInt64Ty(), size / 8);
    Value* words = b.CreateAlignedLoad(type, b.at(from, at), llvm::Align(1));
    return b.CreateAlignedStore(words, b.at(to, at), llvm::Align(alignment));
  }

  void prefetch(Value* at, bool with_destination = true) const {
    for (const LaterRow& row : later_rows) {
      if (with_destination || row.node >= 0) b.prefetch(b.at(row.start, at));
    }
  }

  /// For at most twice `size` bytes: a move from each end, of the largest size that fits.
  void ends(std::int64_t size) const {
    const auto both = [&] {
      move(b.word(0), size);
      move(b.CreateSub(bytes, b.word(size)), size);
    };
    if (size <= item) return both();
    b.either(b.CreateICmpSGE(bytes, b.word(size)), both, [&] { ends(size / 2); });
  }

  /// The bytes before the destination's next cache line; 0 if it starts one.
  [[nodiscard]] Value* head() const {
    return b.CreateAnd(b.CreateNeg(b.CreatePtrToInt(to, b.getInt64Ty())), kLine - 1);
  }

  /// A store that straddles two lines costs double, so only the first and the last may.
  void by_lines() const {
    Value* last = b.CreateSub(bytes, b.word(kLine));
    move(b.word(0), kLine);
    Value* second = b.CreateAdd(b.CreateAnd(b.CreateSub(head(), b.word(1)), kLine - 1), b.word(1));
    b.loop(second, last, kLine, [&](Value* at) {
      prefetch(at);
      move(at, kLine, kLine);
    });
    move(last, kLine);
  }

  void by_library(Value* first, Value* last) const {
    b.when(b.CreateICmpNE(first, last), [&] {
      b.CreateMemCpy(b.at(to, first), llvm::Align(1), b.at(from, first), llvm::Align(1),
                     b.CreateSub(last, first));
    });
  }

  /// Stores whole lines past the cache, which spares reading them first.
  void stream() const {
    Value* tail = b.CreateSub(bytes, b.CreateAnd(b.CreateSub(bytes, head()), kLine - 1));
    by_library(b.word(0), head());
    auto* yes = llvm::MDNode::get(b.getContext(), llvm::ConstantAsMetadata::get(b.getInt32(1)));
    b.loop(head(), tail, kLine, [&](Value* at) {
      prefetch(at, false);
      move(at, kLine, kLine)->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
    });
    by_library(tail, bytes);
  }
};

}  // namespace

void write_point(Nest& nest, const Scope& point, Value* base) {
  update(nest.b, nest.statement.combine, point.destination_place(base), point.value(),
         point.enabled());
}

void write_row(Nest& nest, const Scope& position) {
  Builder& b = nest.b;
  if (!copies_rows(nest)) {
    return b.when(nest.program.has_row ? position.enabled() : nullptr, [&] {
      nest.for_each_in_row(position, [&](const Scope& point) { write_point(nest, point); });
    });
  }
  const Instruction& load = nest.statement.nodes[nest.statement.value];
  const std::int64_t item = load.dtype.size;
  const Copy copy{b,
                  position.destination_place().pointer,
                  position.place(nest.frame.array(load.operand), load.form, load.dtype).pointer,
                  b.CreateMul(nest.frame.extent(nest.program.row_axis()), b.word(item)),
                  item,
                  position.later_rows};
  const auto in_line = [&] {
    copy.prefetch(b.word(0));
    copy.prefetch(b.CreateSub(copy.bytes, b.word(1)));
    b.either(
        b.CreateICmpSGT(copy.bytes, b.word(kLine)), [&] { copy.by_lines(); },
        [&] { copy.ends(kLine / 2); });
  };
  const auto long_row = [&] {
    b.either(
        has_traffic(nest, Traffic::Streamed), [&] { copy.stream(); },
        [&] { copy.by_library(b.word(0), copy.bytes); });
  };
  Value* is_short = b.CreateICmpSLT(copy.bytes, b.word(kLongRow));
  b.either(b.CreateOr(is_short, has_traffic(nest, Traffic::Fetched)), in_line, long_row);
}

void finish_rows(Nest& nest) {
  if (!copies_rows(nest)) return;
  nest.b.when(has_traffic(nest, Traffic::Streamed),
              [&] { nest.b.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); });
}

}  // namespace indexjit::cpu
