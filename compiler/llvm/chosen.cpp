#include "compiler/llvm/chosen.h"

namespace indexjit::cpu {
namespace {

/// With so many truths in a word, a later row is likely enough to be needed for a prefetch.
constexpr int kDenseWord = 16;
constexpr int kBatch = 128;

Value* word_of_truths(Nest& nest, const Span& span, Value* at) {
  const Scope points =
      span.outer.only(nest.key_nodes).bind(nest.program.position_axis(), at, kWordLanes);
  return nest.b.mask_bits(nest.b.spread(points.enabled(), kWordLanes));
}

Value* end_of_words(Builder& b, const Span& span) {
  return b.CreateSub(span.last, b.CreateAnd(b.CreateSub(span.last, span.first), kWordLanes - 1));
}

}  // namespace

Value* truths_of(Builder& b, const Scope& points) {
  return b.count_truths(b.spread(points.enabled(), points.lanes()));
}

bool has_plain_condition(const Nest& nest) {
  const int axis = nest.program.position_axis();
  for (std::size_t id = 0; id < nest.key_nodes.size(); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (!nest.key_nodes[id] || (nest.frame.axes[id] & axis_bit(axis)) == 0) continue;
    if (node.op == Op::Lookup || node.op == Op::Segment || row_of(node.op).divides ||
        (node.op == Op::Load && !node.form.coefficient(axis).is(node.dtype.size)))
      return false;
  }
  return !is_long(nest.statement);
}

Value* for_each_chosen_row(Nest& nest, const Span& span, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Prefetcher prefetcher(nest.frame, true, axis);
  prefetcher.leave_out(nest.key_nodes);
  nest.sweep(span.first, span.last, {kWordLanes}, [&](Value* at, int /*lanes*/) {
    Value* bits = word_of_truths(nest, span, at);
    Value* dense = b.CreateICmpSGE(b.count_bits(bits), b.word(kDenseWord));
    b.for_each_bit(bits, [&](Value* bit) {
      Value* position = b.CreateNSWAdd(at, bit);
      if (nest.program.has_row) b.when(dense, [&] { prefetcher.streams(span.outer, position, 1); });
      body(span.outer.bind(axis, position));
    });
  });
  return end_of_words(b, span);
}

Value* for_each_chosen_element(Nest& nest, const Span& span, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Prefetcher prefetcher(nest.frame, !nest.statement.compacts, axis);
  prefetcher.leave_out(nest.key_nodes);
  Value* list = b.local(b.getInt64Ty(), kBatch + kWordLanes);
  Value* end = end_of_words(b, span);
  llvm::AllocaInst* next = b.variable(span.first);
  const auto more = [&] { return b.CreateICmpSLT(b.get(next), end); };
  b.while_loop(more, [&] {
    llvm::AllocaInst* listed = b.variable(b.word(0));
    const auto list_word = [&] {
      b.for_each_bit(word_of_truths(nest, span, b.get(next)), [&](Value* bit) {
        Value* position = b.CreateNSWAdd(b.get(next), bit);
        prefetcher.skipping(span.outer, position, nest.key_nodes, nullptr);
        b.CreateStore(position, b.word_at(list, b.get(listed)));
        b.increase(listed, b.word(1));
      });
      b.increase(next, b.word(kWordLanes));
    };
    b.while_loop(
        [&] { return b.CreateAnd(more(), b.CreateICmpSLT(b.get(listed), b.word(kBatch))); },
        list_word);
    b.loop(b.word(0), b.get(listed), 1,
           [&](Value* entry) { body(span.outer.bind(axis, b.load_word(list, entry))); });
  });
  return end;
}

}  // namespace indexjit::cpu
