// Reads a few elements around each index, as `x[i, j] + x[i, j + 1] + x[i + 1, j]` does. While all
// indices are plainly in bounds, those lie a fixed distance apart. So a lean loop checks a block of
// positions and lists one offset for each, and then vectors do the arithmetic.
#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <map>

#include "compiler/llvm/joined_rows.h"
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
    if (!each.stride.baked() || std::abs(each.stride.value) >= kCacheLine)
      shifts.push_back(each.subtracts ? -2 - each.shift : each.shift);
  }
  return shifts;
}

/// Whether vectors can work out these nodes with plain loads.
bool has_plain_loads(const Nest& nest, const std::vector<bool>& wanted) {
  for (int id = 0; id < std::ssize(wanted); ++id) {
    const Instruction& node = nest.statement.nodes[id];
    if (!wanted[id] || !varies(nest, id)) continue;
    if (node.op == Op::Segment || !node.form.lookups.empty()) return false;
    if (node.op == Op::Load &&
        vector_step(node.form, nest.program.position_axis(), node.dtype) == 0)
      return false;
  }
  return true;
}

/// The two stages for a block of positions. The first load's offsets are listed, and each load
/// counts them from a base of its own.
class Neighbourhood {
 public:
  Neighbourhood(Nest& nest, const Scope& outer)
      : nest_(nest),
        b_(nest.b),
        outer_(outer),
        axis_(nest.program.position_axis()),
        values_(value_nodes(nest.statement)),
        lookups_(lookup_nodes(nest.statement)),
        loads_(looked_up_loads(nest, values_)),
        partners_(loads_.size(), kAlone),
        offsets_(b_.local(b_.getInt64Ty(), kBlock)) {
    if (nest.program.has_row) rows_.emplace(nest, values_);
    std::map<std::tuple<int, std::int64_t, std::vector<int>>, int>
        unpaired;  // For each cache line.
    for (int n = 0; n < std::ssize(loads_); ++n) {
      const Instruction& node = node_of(n);
      Value* start = outer.place(nest.frame.array(node.operand), node.form, node.dtype).pointer;
      bases_.push_back(b_.at(
          start, b_.CreateSub(shift_of(nest, outer, loads_[n]), shift_of(nest, outer, loads_[0]))));
      const auto [line, is_new] =
          unpaired.try_emplace({node.operand.index, node.operand.value, far_shifts(loads_[n])}, n);
      if (is_new && nest.program.fetches[loads_[n].node].type != Fetch::Type::Demand)
        prefetched_.push_back(bases_[n]);
      if (is_new) continue;
      const int other = std::exchange(line->second, n);
      if (partners_[other] != kAlone || node_of(other).dtype != node.dtype) continue;
      partners_[other] = n;
      partners_[n] = other;
    }
  }

  /// Jumps to `otherwise` unless all indices are plainly in bounds.
  void list(Value* start, Value* count, llvm::BasicBlock* otherwise) {
    const bool in_vectors = b_.features.vector_bytes >= 32 && has_plain_loads(nest_, lookups_);
    nest_.sweep(b_.word(0), count, {in_vectors ? kLanes : 1, 1}, [&](Value* at, int lanes) {
      Value* position = b_.CreateNSWAdd(start, at);
      if (lanes > 1) Prefetcher(nest_.frame, true, axis_).streams(outer_, position, lanes);
      const Scope points = outer_.only(lookups_).bind_plain(axis_, position, otherwise, lanes);
      b_.CreateAlignedStore(b_.spread(points.offset(loads_[0].listed), lanes),
                            b_.word_at(offsets_, at), llvm::Align(8));
    });
  }

  /// Returns how many it has written. It leaves rows that don't fill a vector.
  Value* write(Value* start, Value* count) {
    Value* prefetches = b_.CreateNot(nest_.has_traffic(Traffic::Cached));
    b_.when(prefetches, [&] {
      b_.loop(b_.word(0), b_.smaller(count, b_.word(kAhead)), 1, [&](Value* at) { prefetch(at); });
    });
    const int group = rows_ ? rows_->positions() : kLanes;
    const auto in_vectors = [&](bool in_pairs) {
      nest_.sweep(b_.word(0), count, {group}, [&](Value* at, int lanes) {
        b_.when(prefetches, [&] {
          Value* later =
              b_.smaller(b_.CreateAdd(at, b_.word(kAhead)), b_.CreateSub(count, b_.word(lanes)));
          for (int lane = 0; lane < lanes; ++lane) prefetch(b_.CreateNSWAdd(later, b_.word(lane)));
        });
        write_listed(start, at, lanes, in_pairs);
      });
    };
    if (Value* adjacent = pairs_are_adjacent()) {
      b_.either(adjacent, [&] { in_vectors(true); }, [&] { in_vectors(false); });
    } else {
      in_vectors(false);
    }
    if (!rows_)
      b_.loop(b_.CreateAnd(count, -kLanes), count, 1,
              [&](Value* at) { write_listed(start, at, 1, false); });
    return rows_ ? b_.CreateAnd(count, -group) : count;
  }

 private:
  static constexpr int kAlone = -1;

  [[nodiscard]] const Instruction& node_of(int n) const {
    return nest_.statement.nodes[loads_[n].node];
  }

  /// The bytes from a load to its partner.
  Value* gap(int n) { return b_.CreatePtrDiff(b_.getInt8Ty(), bases_[partners_[n]], bases_[n]); }

  /// Null if there are no pairs. The shifts are numbers that a kernel only learns when it runs.
  Value* pairs_are_adjacent() {
    const std::int64_t width = rows_ ? nest_.statement.extents.back().value : 1;
    Value* all = nullptr;
    for (int n = 0; n < std::ssize(loads_); ++n) {
      if (partners_[n] < n) continue;
      Value* distance = b_.larger(gap(n), b_.CreateNeg(gap(n)));
      all = b_.both(all, b_.CreateICmpEQ(distance, b_.word(width * node_of(n).dtype.size)));
    }
    return all;
  }

  void prefetch(Value* at) {
    for (Value* base : prefetched_) b_.prefetch(b_.at(base, b_.load_word(offsets_, at)));
  }

  /// For each offset, `each` elements from there on.
  Value* gather(Value* base, std::span<Value* const> offsets, DType dtype, int each) {
    llvm::SmallVector<Value*, kLanes> parts;
    for (Value* offset : offsets)
      parts.push_back(load(b_, {b_.at(base, offset), each, dtype}).real);
    if (each > 1) return llvm::concatenateVectors(b_, parts);
    Value* vector = b_.spread(parts[0], static_cast<int>(parts.size()));
    for (std::size_t lane = 1; lane < parts.size(); ++lane)
      vector = b_.CreateInsertElement(vector, parts[lane], lane);
    return vector;
  }

  /// The elements or rows at the offsets, and those right behind them.
  std::pair<Value*, Value*> gather_pairs(Value* base, std::span<Value* const> offsets,
                                         DType dtype) {
    if (rows_) return rows_->load_pairs(base, offsets, dtype);
    const auto lanes = static_cast<int>(offsets.size());
    Value* both = gather(base, offsets, dtype, 2);
    Value* lower = b_.CreateShuffleVector(both, llvm::createStrideMask(0, 2, lanes));
    return {lower, b_.CreateShuffleVector(both, llvm::createStrideMask(1, 2, lanes))};
  }

  void write_listed(Value* start, Value* at, int lanes, bool in_pairs) {
    std::vector<Value*> offsets(lanes);
    for (int lane = 0; lane < lanes; ++lane)
      offsets[lane] = b_.load_word(offsets_, b_.CreateNSWAdd(at, b_.word(lane)));
    Scope points = outer_.only(values_);
    for (int n = 0; n < std::ssize(loads_); ++n) {
      const int partner = in_pairs ? partners_[n] : kAlone;
      const DType dtype = node_of(n).dtype;
      if (partner == kAlone) {
        points = points.given(loads_[n].node, {{rows_ ? rows_->load_rows(bases_[n], offsets, dtype)
                                                      : gather(bases_[n], offsets, dtype, 1)}});
      } else if (partner > n) {
        Value* falls = b_.CreateIsNeg(gap(n));
        const auto [lower, upper] =
            gather_pairs(b_.CreateSelect(falls, bases_[partner], bases_[n]), offsets, dtype);
        Value* swapped = b_.spread(falls, Builder::lanes_of(lower));
        points = points.given(loads_[n].node, {{b_.CreateSelect(swapped, upper, lower)}})
                     .given(loads_[partner].node, {{b_.CreateSelect(swapped, lower, upper)}});
      }
    }
    if (rows_) return rows_->write(points, b_.CreateNSWAdd(start, at));
    write_point(nest_, points.bind(axis_, b_.CreateNSWAdd(start, at), lanes));
  }

  Nest& nest_;
  Builder& b_;
  const Scope& outer_;
  int axis_;
  std::vector<bool> values_, lookups_;
  std::vector<Neighbour> loads_;
  std::vector<int> partners_;  ///< For each load, one that may lie right beside it.
  std::vector<Value*> bases_, prefetched_;
  Value* offsets_;
  std::optional<JoinedRows> rows_;
};

}  // namespace

bool reads_neighbours(const Nest& nest) {
  const auto& s = nest.statement;
  const int axis = nest.program.position_axis();
  if (!s.writes() || s.condition >= 0 || !s.destination.form.lookups.empty() ||
      std::ranges::count(voidable(s.nodes), true) > 0)
    return false;
  const std::vector<bool> values = value_nodes(s);
  const bool has_row = nest.program.has_row;
  if (has_row ? !JoinedRows::suits(nest, values)
              : !s.destination.form.coefficient(axis).is(s.destination.dtype.size))
    return false;
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    const Instruction& node = s.nodes[id];
    if (row_of(node.op).divides) return false;
    if (!values[id] || !varies(nest, id)) continue;
    const bool looks_up = std::ranges::any_of(
        node.form.lookups, [&](const auto& term) { return varies(nest, term.id); });
    if (has_row && node.op == Op::Load) {
      const bool is_row = !node.form.coefficient(axis + 1).is(0);
      if (looks_up && !is_row) return false;
      if (!looks_up && is_row) continue;
    }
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
  Neighbourhood neighbourhood(nest, span.outer);
  b.loop(span.first, span.last, kBlock, [&](Value* start) {
    Value* count = b.smaller(b.word(kBlock), b.CreateSub(span.last, start));
    llvm::BasicBlock* general = b.new_block("general");
    llvm::AllocaInst* written = b.variable(b.word(0));
    neighbourhood.list(start, count, general);
    b.set(written, neighbourhood.write(start, count));
    b.CreateBr(general);

    b.SetInsertPoint(general);
    b.loop(b.CreateAdd(start, b.get(written)), b.CreateAdd(start, count), 1, [&](Value* at) {
      nest.for_each_in_row(span.outer.bind(nest.program.position_axis(), at),
                           [&](const Scope& points) { write_point(nest, points); });
    });
  });
}

}  // namespace indexjit::cpu
