// Writes one position's row, and copies long rows in the way that suits the job's traffic.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

using driver::Traffic;

constexpr std::int64_t kLine = 64;
/// Bytes from which `memcpy` beats a loop in line, and a row's ragged ends hardly count.
constexpr std::int64_t kLongCopy = 1024;

/// Whether each row is a plain copy of neighbouring bytes, of a length that is not baked in.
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
         (!width.baked() || width.value * value.dtype.size >= kLongCopy);
}

Value* has_traffic(Nest& nest, Traffic traffic) {
  return nest.b.CreateICmpEQ(nest.frame.piece_word(offsetof(Piece, traffic)),
                             nest.b.word(static_cast<std::int64_t>(traffic)));
}

void copy(Builder& b, Value* to, Value* from, Value* bytes) {
  b.CreateMemCpy(to, llvm::Align(1), from, llvm::Align(1), bytes);
}

/// Stores the row's whole cache lines past the cache, which spares reading them first.
void stream(Builder& b, Value* to, Value* from, Value* bytes, Value* later) {
  Value* head = b.CreateAnd(b.CreateNeg(b.CreatePtrToInt(to, b.getInt64Ty())), kLine - 1);
  Value* tail = b.CreateSub(bytes, b.CreateAnd(b.CreateSub(bytes, head), kLine - 1));
  b.when(b.CreateIsNotNull(head), [&] { copy(b, to, from, head); });
  auto* line = llvm::FixedVectorType::get(b.getInt64Ty(), kLine / 8);
  auto* yes = llvm::MDNode::get(b.getContext(), llvm::ConstantAsMetadata::get(b.getInt32(1)));
  b.loop(head, tail, kLine, [&](Value* at) {
    if (later != nullptr) b.prefetch(b.at(later, at));
    Value* words = b.CreateAlignedLoad(line, b.at(from, at), llvm::Align(1));
    b.CreateAlignedStore(words, b.at(to, at), llvm::Align(kLine))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
  });
  b.when(b.CreateICmpNE(tail, bytes),
         [&] { copy(b, b.at(to, tail), b.at(from, tail), b.CreateSub(bytes, tail)); });
}

}  // namespace

void write_point(Nest& nest, const Scope& point, Value* base) {
  update(nest.b, nest.statement.combine, point.destination_place(base), point.value(),
         point.enabled());
}

void write_row(Nest& nest, const Scope& position) {
  Builder& b = nest.b;
  const auto by_points = [&] {
    b.when(nest.program.has_row ? position.enabled() : nullptr, [&] {
      nest.for_each_in_row(position, [&](const Scope& point) { write_point(nest, point); });
    });
  };
  if (!copies_rows(nest)) return by_points();
  const Instruction& load = nest.statement.nodes[nest.statement.value];
  Value* bytes = b.CreateMul(nest.frame.extent(nest.program.row_axis()), b.word(load.dtype.size));
  Value* from = position.place(nest.frame.array(load.operand), load.form, load.dtype).pointer;
  Value* to = position.destination_place().pointer;
  const auto later = std::ranges::find(position.later_rows, nest.statement.value, &LaterRow::node);
  const auto in_one_go = [&] {
    b.either(
        has_traffic(nest, Traffic::Streamed),
        [&] {
          stream(b, to, from, bytes, later != position.later_rows.end() ? later->start : nullptr);
        },
        [&] { copy(b, to, from, bytes); });
  };
  Value* is_short = b.CreateICmpSLT(bytes, b.word(kLongCopy));
  b.either(b.CreateOr(is_short, has_traffic(nest, Traffic::Fetched)), by_points, in_one_go);
}

void finish_rows(Nest& nest) {
  if (!copies_rows(nest)) return;
  nest.b.when(has_traffic(nest, Traffic::Streamed),
              [&] { nest.b.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent); });
}

}  // namespace indexjit::cpu
