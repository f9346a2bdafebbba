// Reads through indices that rise by one along the innermost axis, as `s.positions` and `arange`
// do. If the first and the last are in bounds then all are, and the elements are neighbours.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

int innermost(const Nest& nest) { return nest.statement.rank() - 1; }

bool varies(const Nest& nest, int id) {
  return (nest.frame.axes[id] & axis_bit(innermost(nest))) != 0;
}

/// The lookups of a form that vary along the innermost axis.
std::vector<BasicTerm<Argument>> moving_terms(const Nest& nest, const Address& form) {
  std::vector<BasicTerm<Argument>> terms;
  std::ranges::copy_if(form.lookups, std::back_inserter(terms),
                       [&](const auto& term) { return varies(nest, term.id); });
  return terms;
}

std::vector<bool> rising_nodes(const Nest& nest) {
  const auto& nodes = nest.statement.nodes;
  std::vector<bool> rises(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Instruction& node = nodes[id];
    const auto keeps = [&](int ramp, int other) { return rises[ramp] && !varies(nest, other); };
    if (node.op == Op::Coordinate) {
      rises[id] =
          node.form.coefficient(innermost(nest)).is(1) && moving_terms(nest, node.form).empty();
    } else if (node.op == Op::Add) {
      rises[id] = keeps(node.a, node.b) || keeps(node.b, node.a);
    } else if (node.op == Op::Subtract || node.op == Op::When || node.op == Op::Guard) {
      rises[id] = keeps(node.a, node.b);
    } else if (node.op == Op::Lookup) {
      rises[id] = rises[node.a];
    }
  }
  return rises;
}

}  // namespace

bool reads_ramps(const Nest& nest) {
  const auto& s = nest.statement;
  const int axis = innermost(nest);
  const Address& to = s.destination.form;
  if (s.combine != Combine::Set || s.condition >= 0 || is_long(s) || nest.block ||
      !to.coefficient(axis).is(s.destination.dtype.size) || !moving_terms(nest, to).empty() ||
      !looks_up_along(s.nodes, nest.frame.axes, axis))
    return false;
  const std::vector<bool> rises = rising_nodes(nest);
  const std::vector<bool> values = value_nodes(s);
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    const Instruction& node = s.nodes[id];
    if (!varies(nest, id)) continue;
    if (row_of(node.op).divides || node.op == Op::Segment) return false;
    if (node.op == Op::Lookup && (!rises[id] || values[id])) return false;
    const auto terms = moving_terms(nest, node.form);
    const bool contiguous =
        terms.empty()
            ? node.op != Op::Load || node.form.coefficient(axis).is(node.dtype.size)
            : node.op == Op::Load && terms.size() == 1 &&
                  terms[0].coefficient.is(node.dtype.size) && node.form.coefficient(axis).is(0);
    if (!contiguous) return false;
  }
  return true;
}

void write_ramps(Nest& nest, const Scope& outer, Value* first, Value* last, Block otherwise) {
  Builder& b = nest.b;
  const auto& s = nest.statement;
  const int axis = innermost(nest);
  const int lanes = std::max(kRunLanes, static_cast<int>(kCacheLine / s.destination.dtype.size));
  const std::vector<bool> rises = rising_nodes(nest);
  const std::vector<bool> values = value_nodes(s);
  llvm::BasicBlock* general = b.new_block("general");
  llvm::BasicBlock* done = b.new_block("done");
  Value* final = b.CreateSub(last, b.word(1));
  b.jump_if(b.CreateICmpSGT(first, final), done);
  if ((nest.program.short_axes & axis_bit(axis)) != 0) {
    Prefetcher prefetcher(nest.frame, false, axis);
    const Outlook outlook = prefetcher.outlook(outer, last, prefetcher.lookahead());
    b.loop(first, final, kCacheLine / s.destination.dtype.size,
           [&](Value* at) { prefetcher.ahead_of(outlook, at, true); });
    prefetcher.ahead_of(outlook, final, true);
  }
  const Scope start = outer.only(rises).bind_plain(axis, first, general);
  std::ignore = outer.only(rises).bind_plain(axis, final, general);

  Scope along = outer.only(values);
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    if (rises[id] && start.cell(id).valid != nullptr)
      b.jump_if(b.CreateNot(start.cell(id).valid), general);
    const Instruction& node = s.nodes[id];
    for (const auto& [ramp, step] : moving_terms(nest, node.form)) {
      Value* lead = b.CreateSub(start.cell(ramp).number.real, first);
      along = along.shifted(node.form, b.CreateMul(lead, b.word(step.value)), step);
    }
  }
  const auto write = [&](Value* at, int count) { write_point(nest, along.bind(axis, at, count)); };
  // The last vector goes over some elements again, which is faster than a loop for the rest.
  Value* stop = b.CreateSub(last, b.word(lanes));
  const auto in_vectors = [&] {
    b.loop(first, stop, lanes, [&](Value* at) { write(at, lanes); });
    write(stop, lanes);
  };
  b.either(b.CreateICmpSGE(stop, first), in_vectors,
           [&] { nest.sweep(first, last, {4, 1}, write); });
  b.CreateBr(done);
  b.SetInsertPoint(general);
  otherwise();
  b.CreateBr(done);
  b.SetInsertPoint(done);
}

}  // namespace indexjit::cpu
