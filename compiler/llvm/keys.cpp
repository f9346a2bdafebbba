// The parts that only look at where positions would be written.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Covers the piece's positions with the nodes in `wanted`, in vectors if they all suit those.
void for_each_key(Nest& nest, const std::vector<bool>& wanted, int lanes,
                  llvm::function_ref<void(const Scope& keys, Value* number)> body) {
  const int axis = nest.program.position_axis();
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (!wanted[id] || (nest.frame.axes[id] & axis_bit(axis)) == 0) continue;
    const bool gathers = node.op == Op::Load && (!node.form.lookups.empty() ||
                                                 vector_step(node.form, axis, node.dtype) == 0);
    if (gathers || row_of(node.op).divides || node.op == Op::Segment) lanes = 1;
  }
  Prefetcher prefetcher(nest.frame, false, axis);
  std::vector<bool> others = wanted;
  others.flip();
  prefetcher.leave_out(others);
  nest.for_each_span(Scope(nest.frame).only(wanted), [&](const Span& span) {
    nest.sweep(span.first, span.last, {lanes, 1}, [&](Value* at, int count) {
      if (count > 1) prefetcher.streams(span.outer, at, count);
      body(span.outer.bind(axis, at, count), nest.b.CreateAdd(span.origin, at));
    });
  });
}

/// Two registers of keys. Below 256 bits, comparing 64-bit lanes gains nothing.
int key_lanes(const Features& features) {
  return features.vector_bytes >= 32 ? features.vector_bytes / 4 : 1;
}

}  // namespace

Value* emit_keys(Nest& nest) {
  Builder& b = nest.b;
  Value* list = nest.frame.piece_pointer(offsetof(Piece, keys));
  Value* begin = nest.frame.piece_word(offsetof(Piece, begin));
  for_each_key(nest, nest.key_nodes, key_lanes(b.features), [&](const Scope& keys, Value* number) {
    Value* key = b.choose(keys.enabled(), keys.key(), b.word(kNoKey));
    b.CreateAlignedStore(key, b.word_at(list, b.CreateSub(number, begin)), llvm::Align(8));
  });
  return b.word(0);
}

Value* emit_bounds(Nest& nest) {
  Builder& b = nest.b;
  std::vector<bool> wanted = nest.key_nodes;
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    wanted[id] = wanted[id] || nest.statement.nodes[id].can_fail();
  }
  wanted = with_inputs(nest.statement.nodes, std::move(wanted));
  const int lanes = key_lanes(b.features);
  llvm::AllocaInst* low = b.variable(b.spread(b.word(INT64_MAX), lanes));
  llvm::AllocaInst* high = b.variable(b.spread(b.word(INT64_MIN), lanes));
  for_each_key(nest, wanted, lanes, [&](const Scope& keys, Value* /*number*/) {
    const auto key_or = [&](std::int64_t otherwise) {
      return b.spread(b.choose(keys.enabled(), keys.key(), b.word(otherwise)), lanes);
    };
    b.set(low, b.smaller(b.get(low), key_or(INT64_MAX)));
    b.set(high, b.larger(b.get(high), key_or(INT64_MIN)));
  });
  Value* found = nest.frame.piece_pointer(offsetof(Piece, keys));
  b.CreateStore(lanes == 1 ? b.get(low) : b.CreateIntMinReduce(b.get(low), true), found);
  b.CreateStore(lanes == 1 ? b.get(high) : b.CreateIntMaxReduce(b.get(high), true),
                b.word_at(found, b.word(1)));
  return b.word(0);
}

}  // namespace indexjit::cpu
