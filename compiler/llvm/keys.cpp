// The parts that only look at where positions would be written.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

using KeyBody = llvm::function_ref<void(const Scope& keys, Value* number)>;

/// Covers a span's positions with the nodes in `wanted`, in vectors if they all suit those.
void for_each_key(Nest& nest, const Span& span, const std::vector<bool>& wanted, int lanes,
                  KeyBody body) {
  const int axis = nest.program.position_axis();
  if (!suits_vectors(nest, wanted)) lanes = 1;
  Prefetcher prefetcher(nest.frame, false, axis);
  prefetcher.keep_to(wanted);
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  const auto take = [&](Value* at, int count) {
    if (count > 1) prefetcher.streams(span.outer, at, count);
    prefetcher.ahead_of(outlook, at, true);
    body(span.outer.only(wanted).bind(axis, at, count), nest.b.CreateAdd(span.origin, at));
  };
  if (nest.has_short_passes()) return nest.in_short_pass(span, [&](Value* at) { take(at, 1); });
  nest.sweep(span.first, span.last, {lanes, 1}, take);
}

/// The same for all of the piece's positions.
void for_each_key(Nest& nest, const std::vector<bool>& wanted, int lanes, KeyBody body) {
  nest.for_each_span(Scope(nest.frame).only(wanted),
                     [&](const Span& span) { for_each_key(nest, span, wanted, lanes, body); });
}

/// Two registers of keys. Below 256 bits, comparing 64-bit lanes gains nothing.
int key_lanes(const Features& features) {
  return features.vector_bytes >= 32 ? features.vector_bytes / 4 : 1;
}

/// Bounds may be as wide as this share of all keys, and still tell threads apart.
constexpr int kCoarseBoundsFraction = 256;

struct Bounds {
  llvm::AllocaInst *low, *high;

  Bounds(Builder& b, int lanes)
      : low(b.variable(b.spread(b.word(INT64_MAX), lanes))),
        high(b.variable(b.spread(b.word(INT64_MIN), lanes))) {}

  void widen(Builder& b, Value* lowest, Value* highest) const {
    b.set(low, b.smaller(b.get(low), lowest));
    b.set(high, b.larger(b.get(high), highest));
  }
  void widen(Builder& b, const Bounds& by_lane) const {
    widen(b, b.CreateIntMinReduce(b.get(by_lane.low), true),
          b.CreateIntMaxReduce(b.get(by_lane.high), true));
  }
};

/// Checks every position, and takes its key.
void bound_each_key(Nest& nest, const Bounds& bounds) {
  Builder& b = nest.b;
  std::vector<bool> wanted = nest.key_nodes;
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    wanted[id] = wanted[id] || nest.statement.nodes[id].can_fail();
  }
  wanted = with_inputs(nest.statement.nodes, std::move(wanted));
  const int lanes = key_lanes(b.features);
  const Bounds by_lane(b, lanes);
  for_each_key(nest, wanted, lanes, [&](const Scope& keys, Value* /*number*/) {
    keys.for_each_twin([&](const Scope& own) {
      const auto key_or = [&](std::int64_t otherwise) {
        return b.spread(b.choose(own.enabled(), own.key(), b.word(otherwise)), own.lanes());
      };
      (own.lanes() > 1 ? by_lane : bounds).widen(b, key_or(INT64_MAX), key_or(INT64_MIN));
    });
  });
  if (lanes > 1) bounds.widen(b, by_lane);
}

bool varies_by_position(const Nest& nest, const BasicTerm<Argument>& lookup) {
  return (nest.frame.axes[lookup.id] & axis_bit(nest.program.position_axis())) != 0;
}

/// Whether each pass along the position axis looks up a place of its own, as in `x[rows[:, None],
/// k]`.
bool has_placed_passes(const Nest& nest) {
  const auto& s = nest.statement;
  return nest.program.position_axis() > 0 && s.condition < 0 && nest.program.walked < 0 &&
         !nest.program.has_twins() &&
         !std::ranges::all_of(
             s.destination.form.lookups,
             [&](const auto& term) { return varies_by_position(nest, term); });
}

/// The least and the most that the positions of a pass can add to that place.
std::pair<Value*, Value*> reach_of_a_pass(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Address& form = nest.statement.destination.form;
  Value* least = b.word(0);
  Value* most = b.word(0);
  const auto add = [&](Value* count, const Argument& stride) {
    Value* bytes = b.CreateMul(b.CreateSub(count, b.word(1)), frame.number(stride));
    least = b.CreateAdd(least, b.smaller(bytes, b.word(0)));
    most = b.CreateAdd(most, b.larger(bytes, b.word(0)));
  };
  const int axis = nest.program.position_axis();
  add(frame.extent(axis), form.coefficient(axis));
  for (const auto& term : form.lookups) {
    if (varies_by_position(nest, term))
      add(frame.number(nest.statement.nodes[term.id].bound), term.coefficient);
  }
  return {least, most};
}

bool suits_vectors_along(const Nest& nest, const std::vector<bool>& nodes, int axis) {
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (!nodes[id] || (nest.frame.axes[id] & axis_bit(axis)) == 0) continue;
    const bool gathers = node.op == Op::Load && (!node.form.lookups.empty() ||
                                                 vector_step(node.form, axis, node.dtype) == 0);
    if (gathers || row_of(node.op).divides || node.op == Op::Segment) return false;
  }
  return true;
}

/// Takes the place of each pass that the piece reaches into.
void bound_each_place(Nest& nest, const Bounds& bounds) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const int axis = nest.program.position_axis();
  std::vector<bool> wanted = nest.key_nodes;
  for (std::size_t id = 0; id < wanted.size(); ++id)
    wanted[id] = wanted[id] && (frame.axes[id] & axis_bit(axis)) == 0;
  const Scope root = Scope(frame).only(wanted);
  const int lanes = key_lanes(b.features);
  if (axis > 1 || lanes == 1 || !suits_vectors_along(nest, wanted, 0)) {
    return nest.for_each_span(
        root, [&](const Span& pass) { bounds.widen(b, pass.outer.key(), pass.outer.key()); });
  }
  Value* begin = frame.piece_word(offsetof(Piece, begin));
  Value* end = frame.piece_word(offsetof(Piece, end));
  b.when(b.CreateICmpSLT(begin, end), [&] {
    const Bounds by_lane(b, lanes);
    Value* final = b.CreateUDiv(b.CreateSub(end, b.word(1)), frame.extent(axis));
    const Scope outer = root.bind_none();
    nest.sweep(b.CreateUDiv(begin, frame.extent(axis)), b.CreateAdd(final, b.word(1)), {lanes, 1},
               [&](Value* at, int count) {
                 Value* places = outer.bind(0, at, count).key();
                 (count > 1 ? by_lane : bounds).widen(b, places, places);
               });
    bounds.widen(b, by_lane);
  });
}

}  // namespace

bool suits_vectors(const Nest& nest, const std::vector<bool>& nodes) {
  return suits_vectors_along(nest, nodes, nest.program.position_axis());
}

void list_keys(Nest& nest, const Span& span, Value* list) {
  Builder& b = nest.b;
  Value* begin = b.CreateAdd(span.origin, span.first);
  for_each_key(
      nest, span, nest.key_nodes, key_lanes(b.features), [&](const Scope& keys, Value* number) {
        const Scope first =
            nest.program.has_twins() ? keys.bind(nest.program.row_axis(), b.word(0)) : keys;
        Value* key = b.choose(keys.enabled(), first.key(), b.word(kNoKey));
        b.CreateAlignedStore(key, b.word_at(list, b.CreateSub(number, begin)), llvm::Align(8));
      });
}

Value* emit_keys(Nest& nest) {
  Builder& b = nest.b;
  Value* list = nest.frame.piece_pointer(offsetof(Piece, keys));
  Value* begin = nest.frame.piece_word(offsetof(Piece, begin));
  nest.for_each_span(Scope(nest.frame).only(nest.key_nodes), [&](const Span& span) {
    list_keys(nest, span,
              b.word_at(list, b.CreateSub(b.CreateAdd(span.origin, span.first), begin)));
  });
  return b.word(0);
}

Value* emit_bounds(Nest& nest) {
  Builder& b = nest.b;
  const Bounds bounds(b, 1);
  Value* coarse = b.getFalse();
  if (has_placed_passes(nest)) {
    const auto [least, most] = reach_of_a_pass(nest);
    Value* span = nest.frame.job_word(offsetof(Job, facts.key_span));
    coarse = b.CreateICmpSLE(b.CreateSub(most, least),
                             b.CreateUDiv(span, b.word(kCoarseBoundsFraction)));
    b.when(coarse, [&] {
      const Bounds places(b, 1);
      bound_each_place(nest, places);
      b.when(b.CreateICmpSLE(b.get(places.low), b.get(places.high)), [&] {
        bounds.widen(b, b.CreateAdd(b.get(places.low), least),
                     b.CreateAdd(b.get(places.high), most));
      });
    });
  }
  b.when(b.CreateNot(coarse), [&] { bound_each_key(nest, bounds); });
  Value* found = nest.frame.piece_pointer(offsetof(Piece, keys));
  b.CreateStore(b.get(bounds.low), found);
  b.CreateStore(b.get(bounds.high), b.word_at(found, b.word(1)));
  return b.CreateZExt(coarse, b.getInt64Ty());
}

}  // namespace indexjit::cpu
