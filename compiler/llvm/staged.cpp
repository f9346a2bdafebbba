// Runs a long chain of lookups in two stages: vectors work out a block of offsets, and a lean loop
// then moves the values. One position at a time, the chain would run twice, once for its prefetch.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// With fewer lookups for each position, storing the offsets costs what the vectors save.
constexpr int kMinLookups = 3;
constexpr int kBlock = 512;
constexpr int kLanes = 8;
constexpr int kAhead = 32;
constexpr int kUnroll = 4;

/// An access, and the part of its offsets that the first stage lists.
struct Staged {
  const Argument& operand;
  const Address& form;
  DType dtype;
  bool far;
  Address listed;
  Value* offsets;
};

std::vector<Staged> staged_accesses(Nest& nest, const std::vector<bool>& second) {
  const auto& s = nest.statement;
  std::vector<Staged> accesses;
  const auto add = [&](const Argument& operand, const Address& form, DType dtype, Fetch fetch) {
    Address listed;
    std::ranges::copy_if(form.lookups, std::back_inserter(listed.lookups), [&](const auto& term) {
      return (nest.frame.axes[term.id] & axis_bit(nest.program.position_axis())) != 0;
    });
    if (listed.lookups.empty()) return;
    accesses.push_back({operand, form, dtype, fetch.type != Fetch::Type::Demand, listed,
                        nest.b.local(nest.b.getInt64Ty(), kBlock)});
  };
  for (std::size_t id = 0; id < second.size(); ++id) {
    const Instruction& node = s.nodes[id];
    if (second[id]) add(node.operand, node.form, node.dtype, nest.program.fetches[id]);
  }
  add(s.destination.operand, s.destination.form, s.destination.dtype, nest.program.fetches.back());
  return accesses;
}

}  // namespace

std::vector<bool> lookup_nodes(const BasicStatement<Argument>& s) {
  std::vector<bool> lookups;
  lookups.reserve(s.nodes.size());
  for (const Instruction& node : s.nodes) lookups.push_back(node.op == Op::Lookup);
  return with_inputs(s.nodes, std::move(lookups));
}

std::vector<bool> value_nodes(const BasicStatement<Argument>& s) {
  std::vector<bool> wanted(s.nodes.size());
  wanted[s.value] = true;
  for (std::size_t id = wanted.size(); id-- > 0;) {
    for (const int input : {s.nodes[id].a, s.nodes[id].b, s.nodes[id].c}) {
      if (wanted[id] && input >= 0) wanted[input] = true;
    }
  }
  return wanted;
}

bool gains_from_stages(Nest& nest) {
  const auto& s = nest.statement;
  const int axis = nest.program.position_axis();
  if (nest.b.features.vector_bytes < 32 || !s.writes() || is_long(s) || s.condition >= 0)
    return false;
  if (nest.program.has_row ? !Prefetcher(nest.frame, true, axis).has_narrow_rows() ||
                                 looks_up_along(s.nodes, nest.frame.axes, axis + 1)
                           : nest.natural_lanes() > 1) {
    return false;
  }
  // The first stage would wait for each of its own gathers.
  if (Prefetcher(nest.frame, true, axis).links() > 1) return false;
  // A read that prefetches nothing runs its chain only once anyway.
  if (!nest.b.features.avx512 && s.destination.form.lookups.empty() &&
      !Prefetcher(nest.frame, true, axis).looks_ahead())
    return false;
  const std::vector<bool> second = value_nodes(s);
  int lookups = 0;
  for (std::size_t id = 0; id < second.size(); ++id) {
    const Instruction& node = s.nodes[id];
    if (row_of(node.op).divides || row_of(node.op).voids) return false;
    if (second[id] && (node.op == Op::Lookup || node.op == Op::Coordinate)) return false;
    if (node.op != Op::Lookup) continue;
    if (node.mode == Mode::Fill || node.mode == Mode::Wrap) return false;
    if ((nest.frame.axes[id] & axis_bit(axis)) != 0) ++lookups;
  }
  return lookups >= kMinLookups;
}

void write_in_stages(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  const auto& nodes = nest.statement.nodes;
  const int axis = nest.program.position_axis();
  const std::vector<bool> none(nodes.size());
  const std::vector<bool> second = value_nodes(nest.statement);
  const std::vector<bool> first = lookup_nodes(nest.statement);
  const std::vector<Staged> accesses = staged_accesses(nest, second);

  b.loop(span.first, span.last, kBlock, [&](Value* start) {
    Value* count = b.smaller(b.word(kBlock), b.CreateSub(span.last, start));
    const auto list = [&](const Scope& points, Value* at) {
      for (const Staged& each : accesses) {
        b.CreateAlignedStore(b.spread(points.offset(each.listed), points.lanes()),
                             b.word_at(each.offsets, at), llvm::Align(8));
      }
    };
    // Narrower vectors can't multiply or compare 64-bit lanes fast enough to beat plain indices.
    const Scope outer = span.outer.only(first);
    llvm::AllocaInst* listed = b.variable(b.word(0));
    const int lanes = b.features.avx512 ? kLanes : 1;
    const int group = b.features.avx512 ? kLanes : kUnroll;
    llvm::BasicBlock* general = b.new_block("general");
    b.while_loop([&] { return b.CreateICmpSLE(b.get(listed), b.CreateSub(count, b.word(group))); },
                 [&] {
                   // This stage leaves memory idle, so it also fetches the lines that the next will
                   // write.
                   Prefetcher(nest.frame, true, axis)
                       .streams(span.outer, b.CreateNSWAdd(start, b.get(listed)), group);
                   for (int step = 0; step < group; step += lanes) {
                     Value* at = b.CreateNSWAdd(b.get(listed), b.word(step));
                     list(outer.bind_plain(axis, b.CreateNSWAdd(start, at), general, lanes), at);
                   }
                   b.increase(listed, b.word(group));
                 });
    b.CreateBr(general);
    b.SetInsertPoint(general);
    nest.sweep(b.get(listed), count, {lanes, 1}, [&](Value* at, int own) {
      list(outer.bind(axis, b.CreateNSWAdd(start, at), own), at);
    });

    const auto position = [&](const std::vector<bool>& wanted, Value* base, int step) {
      Value* at = b.CreateNSWAdd(base, b.word(step));
      Scope scope = span.outer.only(wanted);
      for (const Staged& each : accesses) {
        scope = scope.shifted(each.form, b.load_word(each.offsets, at));
      }
      return scope.bind(axis, b.CreateNSWAdd(start, at));
    };
    const auto prefetch = [&](Value* base, int step) {
      const Scope later = position(none, base, step);
      for (const Staged& each : accesses) {
        if (!each.far) continue;
        b.prefetch(later.place(nest.frame.array(each.operand), each.form, each.dtype).pointer);
      }
    };
    b.loop(b.word(0), b.smaller(count, b.word(kAhead)), 1, [&](Value* at) { prefetch(at, 0); });
    nest.sweep(b.word(0), count, {kUnroll, 1}, [&](Value* at, int some) {
      Value* later = b.smaller(b.CreateAdd(at, b.word(kAhead)), b.CreateSub(count, b.word(some)));
      for (int step = 0; step < some; ++step) {
        prefetch(later, step);
        write_row(nest, position(second, at, step));
      }
    });
  });
}

}  // namespace indexjit::cpu
