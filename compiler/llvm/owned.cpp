// The parts in which a thread writes only the positions whose keys it owns: by scanning all keys,
// or from a list. A scan lists each block's own updates first.
#include <algorithm>

#include "compiler/llvm/parts.h"
#include "compiler/llvm/position_list.h"

namespace indexjit::cpu {
namespace {

constexpr int kKeyLanes = PositionList::kMostLanes;
constexpr int kBlock = PositionList::kCapacity;
constexpr int kUnroll = 4;

/// Covers a block in vectors. `body` gets their keys, and which of those are the piece's.
void scan(Nest& nest, const Span& block,
          llvm::function_ref<void(Value* at, const Scope& keys, Value* own)> body) {
  Builder& b = nest.b;
  Value* low = nest.frame.piece_word(offsetof(Piece, low));
  Value* range = b.CreateSub(nest.frame.piece_word(offsetof(Piece, high)), low);
  Prefetcher prefetcher(nest.frame, false, nest.program.position_axis());
  prefetcher.keep_to(nest.key_nodes);
  const Outlook outlook = prefetcher.outlook(block.outer, block.last, prefetcher.lookahead());
  nest.sweep(block.first, block.last, {b.features.vector_bytes / 4, 1}, [&](Value* at, int lanes) {
    if (prefetcher.looks_ahead()) {
      prefetcher.along(outlook, at, b.CreateNSWAdd(at, b.word(lanes)), true,
                       [](Value* /*each*/) {});
    }
    const Scope keys =
        block.outer.only(nest.key_nodes).bind(nest.program.position_axis(), at, lanes);
    Value* own =
        b.CreateICmpULT(b.CreateSub(keys.key(), b.spread(low, lanes)), b.spread(range, lanes));
    body(at, keys, b.both(own, keys.enabled()));
  });
}

void write_by_positions(Nest& nest, const Span& block) {
  PositionList list(nest, block.outer, block.first);
  scan(nest, block,
       [&](Value* at, const Scope& keys, Value* own) { list.add(at, keys.lanes(), own); });
  Prefetcher prefetcher(nest.frame, true, nest.program.position_axis());
  list.for_each(prefetcher, true, [&](const Scope& position) { write_row(nest, position); });
}

/// Whether single values are so cheap in vectors that working out other owners' too costs little.
bool lists_values(const Nest& nest) {
  const auto& s = nest.statement;
  if (nest.program.has_row || is_complex(s.destination.dtype)) return false;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const Op op = s.nodes[id].op;
    const bool costly = !s.nodes[id].form.lookups.empty() || row_of(op).divides;
    if (costly && !nest.key_nodes[id]) {
      return false;
    }
    const Argument stride = s.nodes[id].form.coefficient(s.rank() - 1);
    if (op == Op::Load && !stride.is(0) && !stride.is(s.nodes[id].dtype.size)) return false;
  }
  return true;
}

void write_by_values(Nest& nest, const Span& block) {
  Builder& b = nest.b;
  const auto& to = nest.statement.destination;
  const int axis = nest.program.position_axis();
  llvm::Type* type = part_type(b, to.dtype);
  Value* keys = b.local(b.getInt64Ty(), kBlock + kKeyLanes);
  Value* values = b.local(type, kBlock + kKeyLanes);
  llvm::AllocaInst* listed = b.variable(b.word(0));
  Prefetcher prefetcher(nest.frame, false, axis);
  scan(nest, block, [&](Value* at, const Scope& points, Value* own) {
    if (points.lanes() > 1) prefetcher.streams(block.outer, at, points.lanes());
    const std::vector<bool> every_node(nest.statement.nodes.size(), true);
    const Number value = points.only(every_node).bind_none().value();
    append(b, b.CreateGEP(type, values, b.get(listed)), b.spread(value.real, points.lanes()), own);
    b.increase(listed, append(b, b.word_at(keys, b.get(listed)), points.key(), own));
  });

  Value* count = b.get(listed);
  const auto address = [&](Value* index, int step) {
    return b.at(nest.frame.array(to.operand),
                b.load_word(keys, b.CreateNSWAdd(index, b.word(step))));
  };
  const bool far = nest.program.fetches.back().type == Fetch::Type::Elements;
  // The loop over a list is so short that more updates than usual pass during one miss.
  Value* ahead = b.word(nest.program.ahead.elements * 3 / 2);
  if (far) {
    b.loop(b.word(0), b.smaller(count, ahead), 1,
           [&](Value* index) { b.prefetch(address(index, 0)); });
  }
  nest.sweep(b.word(0), count, {kUnroll, 1}, [&](Value* index, int group) {
    Value* later = b.smaller(b.CreateAdd(index, ahead), b.CreateSub(count, b.word(group)));
    for (int step = 0; step < group; ++step) {
      if (far) b.prefetch(address(later, step));
      Value* value =
          b.CreateLoad(type, b.CreateGEP(type, values, b.CreateNSWAdd(index, b.word(step))));
      update(b, nest.statement.combine, {address(index, step), 1, to.dtype}, {value});
    }
  });
}

/// Each twin has a key of its own. Only the few blocks at the edge of a range come here.
void write_own_twins(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  Value* low = nest.frame.piece_word(offsetof(Piece, low));
  Value* length = b.CreateSub(nest.frame.piece_word(offsetof(Piece, high)), low);
  b.loop(span.first, span.last, 1, [&](Value* at) {
    span.outer.bind(nest.program.position_axis(), at).for_each_twin([&](const Scope& twin) {
      b.when(b.CreateICmpULT(twin.key_from(low), length), [&] { write_point(nest, twin); });
    });
  });
}

}  // namespace

Value* emit_owned(Nest& nest) {
  Builder& b = nest.b;
  nest.hoist_columns();
  nest.for_each_span(Scope(nest.frame), [&](const Span& span) {
    if (nest.program.has_twins()) return write_own_twins(nest, span);
    b.loop(span.first, span.last, kBlock, [&](Value* start) {
      Value* stop = b.smaller(b.CreateAdd(start, b.word(kBlock)), span.last);
      const Span block{span.outer, start, stop, span.origin};
      lists_values(nest) ? write_by_values(nest, block) : write_by_positions(nest, block);
    });
  });
  finish_rows(nest);
  return b.word(0);
}

Value* emit_listed(Nest& nest) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Value* list = nest.frame.piece_pointer(offsetof(Piece, positions));
  Value* end = nest.frame.piece_word(offsetof(Piece, end));
  const std::vector<bool> indices = lookup_nodes(nest.statement);
  Prefetcher prefetcher(nest.frame, true, axis);
  Value* ahead = prefetcher.lookahead();
  nest.hoist_columns();

  b.loop(nest.frame.piece_word(offsetof(Piece, begin)), end, 1, [&](Value* entry) {
    const auto later = [&](Value* distance) {
      Value* at = b.smaller(b.CreateAdd(entry, distance), b.CreateSub(end, b.word(1)));
      return nest.locate(Scope(nest.frame).speculative(false), b.load_word(list, at));
    };
    // A list skips so many positions that even the indices must be fetched, before their rows are.
    const auto for_link = [&](int link) {
      return later(b.CreateAdd(b.CreateMul(ahead, b.word(link + 1)), b.word(link * kUnroll)));
    };
    const auto [far_outer, far] = for_link(prefetcher.links());
    prefetcher.skipping(far_outer, nullptr, indices, far);
    for (int link = prefetcher.links(); link-- > 0;) {
      const auto [outer, at] = for_link(link);
      prefetcher.looked_up(outer, at, link);
      if (link == 0) prefetcher.skipping(outer, at, indices, nullptr);
    }
    Scope position = nest.at_position(b.load_word(list, entry));
    position.later_rows = prefetcher.take_later_rows();
    write_row(nest, position);
  });
  finish_rows(nest);
  return b.word(0);
}

}  // namespace indexjit::cpu
