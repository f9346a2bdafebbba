// The loops of a write whose condition leaves out many positions, and whose loads and prefetches
// would be wasted on those.
#include <algorithm>

#include "compiler/llvm/chosen.h"
#include "compiler/llvm/parts.h"
#include "compiler/llvm/position_list.h"
#include "templates/cpu/tuning.h"

namespace indexjit::cpu {
namespace {

/// Going from bit to bit beats vectors where fewer elements are written than one in so many bytes.
constexpr int kSparseWriteBytes = 256;
/// Or than one in so many elements, beside the slow masked stores that AMD's cores have in AVX2.
constexpr int kSparseOnAmd = 6;
/// That is decided anew for each block of so many positions.
constexpr int kMaskBlock = 4096;
/// With so many truths in a word, scattered rows gain nothing from being listed. Narrow ones have
/// more to lose by a mispredicted branch.
constexpr int kMostlyTrue = 46, kMostlyTrueIfNarrow = 59;

bool is_plain(const Instruction& node) { return node.op != Op::Lookup && !node.can_fail(); }

}  // namespace

bool writes_masked_rows(const Nest& nest) {
  const Program& program = nest.program;
  const int condition = nest.statement.condition;
  return program.has_row && condition >= 0 && program.walked < 0 &&
         (nest.frame.axes[condition] & axis_bit(program.row_axis())) == 0 && !program.tiled &&
         !program.fetches_by(Fetch::Type::Crosswise) &&
         std::ranges::all_of(nest.statement.nodes, is_plain) && has_plain_condition(nest);
}

void write_masked_rows(Nest& nest, const Span& span) {
  const auto write = [&](const Scope& position) { write_row(nest, position); };
  nest.b.loop(for_each_chosen_row(nest, span, write), span.last, 1,
              [&](Value* at) { write(span.outer.bind(nest.program.position_axis(), at)); });
}

bool reads_mask(const Nest& nest) {
  for (std::size_t id = 0; id < nest.key_nodes.size(); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (nest.key_nodes[id] && node.op == Op::Load && node.dtype == boolean) return true;
  }
  return false;
}

bool scatters_masked_rows(const Nest& nest) {
  const Program& program = nest.program;
  const auto& s = nest.statement;
  return program.has_row && s.condition >= 0 && !s.destination.form.lookups.empty() &&
         (nest.frame.axes[s.condition] & axis_bit(program.row_axis())) == 0 &&
         program.position_axis() == 0 && program.walked < 0 && !program.tiled &&
         !program.has_twins() && !program.fetches_by(Fetch::Type::Crosswise) && !is_long(s) &&
         !looks_up_along(s.nodes, nest.frame.axes, program.row_axis()) &&
         suits_vectors(nest, nest.key_nodes);
}

/// A block whose first word is mostly true takes the plain loop, whose branch is then predictable.
void for_each_masked_row(Nest& nest, const Span& span, bool fetch_destination, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  const int lanes = b.features.vector_bytes / 4;
  Prefetcher prefetcher(nest.frame, fetch_destination, axis);
  const int mostly_true = prefetcher.has_narrow_rows() ? kMostlyTrueIfNarrow : kMostlyTrue;
  b.loop(span.first, span.last, PositionList::kCapacity, [&](Value* first) {
    Value* last = b.smaller(b.CreateAdd(first, b.word(PositionList::kCapacity)), span.last);
    PositionList list(nest, span.outer, first);
    const auto add = [&](Value* at, int count) {
      const Scope keys = span.outer.only(nest.key_nodes).bind(axis, at, count);
      list.add(at, count, b.spread(keys.enabled(), count));
    };
    Value* sampled = b.smaller(b.CreateAdd(first, b.word(kWordLanes)), last);
    nest.sweep(first, sampled, {lanes, 1}, add);
    const auto listed = [&] {
      nest.sweep(sampled, last, {lanes, 1}, add);
      list.for_each(prefetcher, true, body);
    };
    b.either(b.CreateICmpSLT(list.size(), b.word(mostly_true)), listed, [&] {
      nest.for_each_position({span.outer, first, last, span.origin}, fetch_destination, body);
    });
  });
}

bool writes_masked_elements(const Nest& nest) {
  const auto& s = nest.statement;
  return !nest.program.has_row && s.writes() && s.condition >= 0 && nest.program.walked < 0 &&
         !s.repeats(nest.program.position_axis()) && nest.natural_lanes() > 1 &&
         std::ranges::all_of(s.nodes, is_plain) && has_plain_condition(nest);
}

/// Takes blocks in vectors, but goes from bit to bit after one that had few truths.
void write_masked_elements(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  const int size = nest.statement.destination.dtype.size;
  const bool slow_moves =
      !b.features.avx512 && size >= 4 && nest.program.ahead.style != kPlainPrefetches;
  const int most = slow_moves ? kMaskBlock / kSparseOnAmd : kMaskBlock * size / kSparseWriteBytes;
  llvm::AllocaInst* truths = b.variable(b.word(kMaskBlock));
  b.loop(span.first, span.last, kMaskBlock, [&](Value* first) {
    const Span block{span.outer, first,
                     b.smaller(b.CreateAdd(first, b.word(kMaskBlock)), span.last), span.origin};
    Value* sparse = b.CreateICmpSLT(b.get(truths), b.word(most));
    b.set(truths, b.word(0));
    llvm::AllocaInst* next = b.variable(first);
    b.when(sparse, [&] {
      b.set(next, for_each_chosen_element(nest, block, [&](const Scope& point) {
              write_point(nest, point);
              b.increase(truths, b.word(1));
            }));
    });
    nest.for_each_point({span.outer, b.get(next), block.last, span.origin}, true,
                        [&](const Scope& points) {
                          b.increase(truths, truths_of(b, points));
                          write_point(nest, points);
                        });
  });
}

}  // namespace indexjit::cpu
