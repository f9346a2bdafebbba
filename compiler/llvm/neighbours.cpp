// Reads a few elements around each index, as `x[i, j] + x[i, j + 1] + x[i + 1, j]` does. While all
// indices are plainly in bounds, those lie a fixed distance apart. So a lean loop checks a block of
// positions and lists one offset for each, and then vectors do the arithmetic.
#include <algorithm>
#include <set>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kBlock = 512;
constexpr int kAhead = 32;
constexpr int kLanes = 8;

bool varies(const Nest& nest, int id) {
  return (nest.frame.axes[id] & axis_bit(nest.program.position_axis())) != 0;
}

/// A lookup's part in an offset: `stride` times the sum of a node that varies, and of one that
/// doesn't, if there is such.
struct Coordinate {
  Argument stride;
  int root;
  int shift = -1;
  bool subtracts = false;
};

Coordinate coordinate_of(const Nest& nest, const BasicTerm<Argument>& term) {
  const auto& nodes = nest.statement.nodes;
  Coordinate found{term.coefficient, nodes[term.id].a};
  const Instruction& index = nodes[found.root];
  if (index.dtype == i64 && (index.op == Op::Add || index.op == Op::Subtract) &&
      !varies(nest, index.b)) {
    found = {term.coefficient, index.a, index.b, index.op == Op::Subtract};
  } else if (index.dtype == i64 && index.op == Op::Add && !varies(nest, index.a)) {
    found = {term.coefficient, index.b, index.a};
  }
  const Instruction& root = nodes[found.root];
  if (root.op == Op::Cast && root.dtype == i64 && is_integer(nodes[root.a].dtype))
    found.root = root.a;
  return found;
}

/// A load whose lookups vary along the positions.
struct Neighbour {
  int node;
  std::vector<Coordinate> coordinates{};  ///< In the order of their roots.
  Address listed{};                       ///< Those lookups.
};

std::vector<Neighbour> looked_up_loads(const Nest& nest, const std::vector<bool>& values) {
  std::vector<Neighbour> loads;
  for (int id = 0; id < std::ssize(values); ++id) {
    if (!values[id]) continue;
    Neighbour load{id};
    for (const auto& term : nest.statement.nodes[id].form.lookups) {
      if (!varies(nest, term.id)) continue;
      load.coordinates.push_back(coordinate_of(nest, term));
      load.listed.lookups.push_back(term);
    }
    std::ranges::sort(load.coordinates, {}, &Coordinate::root);
    if (!load.coordinates.empty()) loads.push_back(std::move(load));
  }
  return loads;
}

bool are_neighbours(const Neighbour& a, const Neighbour& b) {
  return std::ranges::equal(a.coordinates, b.coordinates, [](const auto& x, const auto& y) {
    return x.root == y.root && x.stride == y.stride;
  });
}

/// The bytes by which a load's shifts move it.
Value* shift_of(Nest& nest, const Scope& outer, const Neighbour& load) {
  Builder& b = nest.b;
  Value* bytes = b.word(0);
  for (const Coordinate& each : load.coordinates) {
    if (each.shift < 0) continue;
    Value* term = b.CreateMul(outer.cell(each.shift).number.real, nest.frame.number(each.stride));
    bytes = each.subtracts ? b.CreateSub(bytes, term) : b.CreateAdd(bytes, term);
  }
  return bytes;
}

/// The shifts that take a load to another cache line.
std::vector<int> far_shifts(const Neighbour& load) {
  std::vector<int> shifts;
  for (const Coordinate& each : load.coordinates) {
    if (!each.stride.baked()) shifts.push_back(each.subtracts ? -2 - each.shift : each.shift);
  }
  return shifts;
}

}  // namespace

bool reads_neighbours(const Nest& nest) {
  const auto& s = nest.statement;
  const int axis = nest.program.position_axis();
  if (nest.program.has_row || !s.writes() || s.condition >= 0 ||
      !s.destination.form.lookups.empty() ||
      !s.destination.form.coefficient(axis).is(s.destination.dtype.size) ||
      std::ranges::count(voidable(s.nodes), true) > 0)
    return false;
  const std::vector<bool> values = value_nodes(s);
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    const Instruction& node = s.nodes[id];
    if (row_of(node.op).divides) return false;
    if (!values[id] || !varies(nest, id)) continue;
    const bool looks_up = std::ranges::any_of(
        node.form.lookups, [&](const auto& term) { return varies(nest, term.id); });
    const bool suits = node.op == Op::Load
                           ? !is_complex(node.dtype) &&
                                 node.form.coefficient(axis).is(looks_up ? 0 : node.dtype.size)
                           : node.op != Op::Lookup && !looks_up;
    if (!suits) return false;
  }
  const std::vector<Neighbour> loads = looked_up_loads(nest, values);
  constexpr std::size_t kMostLoads = 16;
  return loads.size() >= 2 && loads.size() <= kMostLoads && s.nodes.size() <= 8 * kMostLoads &&
         std::ranges::all_of(loads,
                             [&](const Neighbour& load) { return are_neighbours(loads[0], load); });
}

void write_from_neighbours(Nest& nest, const Span& span) {
  Builder& b = nest.b;
  const auto& nodes = nest.statement.nodes;
  const int axis = nest.program.position_axis();
  const std::vector<bool> values = value_nodes(nest.statement);
  const std::vector<Neighbour> loads = looked_up_loads(nest, values);
  const std::vector<bool> lookups = lookup_nodes(nest.statement);

  // The first load's offsets are listed, and each load counts them from a base of its own.
  std::vector<Value*> bases;
  std::vector<Value*> prefetched;
  std::set<std::pair<int, std::vector<int>>> lines;
  for (const Neighbour& load : loads) {
    const Instruction& node = nodes[load.node];
    Value* start = span.outer.place(nest.frame.array(node.operand), node.form, node.dtype).pointer;
    bases.push_back(b.at(start, b.CreateSub(shift_of(nest, span.outer, load),
                                            shift_of(nest, span.outer, loads[0]))));
    if (nest.program.fetches[load.node].type != Fetch::Type::Demand &&
        lines.emplace(node.operand.index, far_shifts(load)).second)
      prefetched.push_back(bases.back());
  }
  Value* offsets = b.local(b.getInt64Ty(), kBlock);

  const auto write_listed = [&](Value* start, Value* at, int lanes) {
    std::vector<Value*> gathered(loads.size());
    for (int lane = 0; lane < lanes; ++lane) {
      Value* offset = b.load_word(offsets, b.CreateNSWAdd(at, b.word(lane)));
      for (std::size_t n = 0; n < loads.size(); ++n) {
        Value* element = load(b, {b.at(bases[n], offset), 1, nodes[loads[n].node].dtype}).real;
        gathered[n] = lane == 0 ? b.spread(element, lanes)
                                : b.CreateInsertElement(gathered[n], element, lane);
      }
    }
    Scope points = span.outer.only(values);
    for (std::size_t n = 0; n < loads.size(); ++n)
      points = points.given(loads[n].node, {{gathered[n]}});
    write_point(nest, points.bind(axis, b.CreateNSWAdd(start, at), lanes));
  };
  const auto prefetch = [&](Value* at) {
    for (Value* base : prefetched) b.prefetch(b.at(base, b.load_word(offsets, at)));
  };

  b.loop(span.first, span.last, kBlock, [&](Value* start) {
    Value* count = b.smaller(b.word(kBlock), b.CreateSub(span.last, start));
    llvm::BasicBlock* general = b.new_block("general");
    llvm::BasicBlock* done = b.new_block("done");
    b.loop(b.word(0), count, 1, [&](Value* at) {
      const Scope point =
          span.outer.only(lookups).bind_plain(axis, b.CreateNSWAdd(start, at), general);
      b.CreateStore(point.offset(loads[0].listed), b.word_at(offsets, at));
    });
    b.loop(b.word(0), b.smaller(count, b.word(kAhead)), 1, prefetch);
    nest.sweep(b.word(0), count, {kLanes, 1}, [&](Value* at, int lanes) {
      Value* later = b.smaller(b.CreateAdd(at, b.word(kAhead)), b.CreateSub(count, b.word(lanes)));
      for (int lane = 0; lane < lanes; ++lane) prefetch(b.CreateNSWAdd(later, b.word(lane)));
      write_listed(start, at, lanes);
    });
    b.CreateBr(done);

    b.SetInsertPoint(general);
    b.loop(start, b.CreateAdd(start, count), 1,
           [&](Value* at) { write_point(nest, span.outer.bind(axis, at)); });
    b.CreateBr(done);
    b.SetInsertPoint(done);
  });
}

}  // namespace indexjit::cpu
