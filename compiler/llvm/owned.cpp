// The parts in which a thread writes only the positions whose keys it owns: by scanning all keys,
// or from a list. A scan lists each block's own updates first, which spares a mispredicted branch
// on each, and lets prefetches run over them alone.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// The most keys that are computed at a time.
constexpr int kKeyLanes = 16;
/// Positions in a block, few enough to keep their indices in L1.
constexpr int kBlock = 2048;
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
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  Value* list = b.local(b.getInt32Ty(), kBlock + kKeyLanes);
  const auto entry = [&](Value* index) { return b.CreateGEP(b.getInt32Ty(), list, index); };
  llvm::AllocaInst* listed = b.variable(b.word(0));
  scan(nest, block, [&](Value* at, const Scope& keys, Value* own) {
    Value* first = b.CreateTrunc(b.CreateSub(at, block.first), b.getInt32Ty());
    Value* numbers = b.CreateAdd(b.spread(first, keys.lanes()), b.iota(keys.lanes(), 32));
    b.increase(listed, append(b, entry(b.get(listed)), numbers, own));
  });

  Value* count = b.get(listed);
  const auto coordinate = [&](Value* index) {
    return b.CreateAdd(block.first,
                       b.CreateZExt(b.CreateLoad(b.getInt32Ty(), entry(index)), b.getInt64Ty()));
  };
  Prefetcher prefetcher(nest.frame, true, axis);
  Value* ahead = prefetcher.lookahead();
  const auto further = [&](Value* index) {
    return b.smaller(b.CreateAdd(index, ahead), b.CreateSub(count, b.word(1)));
  };
  const auto prefetch = [&](Value* index) {
    Value* later = coordinate(index);
    for (int link = 0; link < prefetcher.links(); ++link, index = further(index))
      prefetcher.looked_up(block.outer, coordinate(index), link);
    prefetcher.skipping(block.outer, later, nest.key_nodes, b.CreateAdd(later, b.word(kBlock)));
    return prefetcher.take_later_rows();
  };
  b.loop(b.word(0), b.smaller(count, ahead), 1, [&](Value* index) { prefetch(index); });
  b.loop(b.word(0), count, 1, [&](Value* index) {
    auto rows = prefetch(further(index));
    Scope position = block.outer.bind(axis, coordinate(index));
    position.later_rows = std::move(rows);
    write_row(nest, position);
  });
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
