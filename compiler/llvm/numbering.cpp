#include "compiler/llvm/numbering.h"

#include "compiler/llvm/offsets.h"

namespace indexjit::cpu {
namespace {

/// The list stays in L1.
constexpr int kBlock = 1024;
/// A segment's number is written so many times before its length is looked at. Later segments
/// overwrite what is too much.
constexpr int kAtOnce = 16;

/// `segment` holds that of `first` or an earlier one, and gets that of the last position.
void list_numbers(Builder& b, Offsets& offsets, llvm::AllocaInst* segment, Value* first,
                  Value* last, Value* origin) {
  llvm::AllocaInst* next = b.variable(first);
  llvm::AllocaInst* number = b.variable(b.get(segment));
  b.while_loop([&] { return b.CreateICmpSLT(b.get(next), last); },
               [&] {
                 Value* own = b.get(number);
                 Value* end = b.larger(b.smaller(offsets.end_of(own), last), first);
                 Value* copies = b.spread(b.CreateTrunc(own, b.getInt32Ty()), kAtOnce);
                 llvm::BasicBlock* again = b.new_block("again");
                 b.CreateBr(again);
                 b.SetInsertPoint(again);
                 store(b, {b.at(origin, b.CreateMul(b.get(next), b.word(i32.size))), kAtOnce, i32},
                       {copies});
                 b.increase(next, b.word(kAtOnce));
                 b.jump_if(b.CreateICmpSLT(b.get(next), end), again);
                 b.set(next, end);
                 b.set(segment, own);
                 b.increase(number, b.word(1));
               });
}

}  // namespace

void for_each_numbered_block(Nest& nest, llvm::function_ref<void(const Span&)> body) {
  if (nest.program.numbered < 0) return nest.for_each_stretch(Scope(nest.frame), body);
  Builder& b = nest.b;
  nest.lists_segments = true;
  Offsets offsets(nest.frame, nest.program.numbered);
  Value* list = b.local(b.getInt32Ty(), kBlock + kAtOnce);
  nest.for_each_stretch(Scope(nest.frame), [&](const Span& stretch) {
    llvm::AllocaInst* segment = b.variable(offsets.search(stretch.first));
    b.loop(stretch.first, stretch.last, kBlock, [&](Value* first) {
      Value* last = b.smaller(b.CreateAdd(first, b.word(kBlock)), stretch.last);
      Value* origin = b.at(list, b.opaque(b.CreateMul(first, b.word(-std::int64_t{i32.size}))));
      list_numbers(b, offsets, segment, first, last, origin);
      body({stretch.outer.with_numbers({origin, first, last}), first, last, stretch.origin});
    });
  });
}

}  // namespace indexjit::cpu
