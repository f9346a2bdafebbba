#include "compiler/llvm/maths.h"

#include <algorithm>

#include "compiler/llvm/numbering.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// A shorter function takes less than the two further loops.
constexpr int kMinOperations = 16;
/// The same, if the arguments need no listing.
constexpr int kMinOperationsInPlace = 7;
/// The chain of one vector's operations is so long that several must be under way.
constexpr int kVectorsAtOnce = 2;

AxisSet within_block(const Program& program) {
  return axis_bit(program.position_axis()) | (program.has_row ? axis_bit(program.row_axis()) : 0) |
         kSegmentAxis | kHeadAxis;
}

/// For each node, the one that it is a function of within a block, and void with; or else itself.
std::vector<int> find_arguments(const Nest& nest) {
  const auto& nodes = nest.statement.nodes;
  const std::vector<bool> voids = voidable(nodes);
  const auto varies = [&](int id) {
    return (nest.frame.axes[id] & within_block(nest.program)) != 0;
  };
  std::vector<int> arguments;
  for (const Instruction& node : nodes) {
    bool is_function = (node.op >= Op::Cast && !row_of(node.op).divides) ||
                       (node.op == Op::Select && varies(node.c));
    int argument = -1;
    node.for_each_input([&](int input) {
      is_function = is_function &&
                    (varies(input) ? argument < 0 || argument == arguments[input] : !voids[input]);
      if (varies(input)) argument = arguments[input];
    });
    arguments.push_back(is_function && argument >= 0 ? argument
                                                     : static_cast<int>(arguments.size()));
  }
  return arguments;
}

/// What the roots need, if `given` needs nothing.
std::vector<bool> needed_with(const std::vector<Instruction>& nodes, std::vector<bool> roots,
                              int given) {
  for (int id = static_cast<int>(nodes.size()); id-- > 0;) {
    if (roots[id] && id != given) nodes[id].for_each_input([&](int input) { roots[input] = true; });
  }
  return roots;
}

std::vector<bool> just(const std::vector<Instruction>& nodes, int id) {
  std::vector<bool> chosen(nodes.size());
  chosen[id] = true;
  return chosen;
}

/// How many values each position has of the node, if they fill at most half of a vector; or else 0.
int narrow_width(const Nest& nest, int id) {
  const Program& program = nest.program;
  const AxisSet axes = nest.frame.axes[id];
  if ((axes & axis_bit(program.position_axis())) == 0 || (axes & kHeadAxis) != 0) return 0;
  if (!program.has_row)
    return program.summing == Summing::Buffered || nest.natural_lanes() == 1 ? 1 : 0;
  if ((axes & axis_bit(program.row_axis())) == 0) return 1;
  const Argument& width = nest.statement.extents.back();
  const bool narrow =
      width.baked() && !program.banded && width.value > 1 &&
      2 * width.value * nest.statement.nodes[id].dtype.size <= nest.b.features.vector_bytes;
  // The listing doesn't skip rows, so none of their own indices may fail.
  for (std::size_t each = 0; each < nest.frame.axes.size(); ++each) {
    if (nest.statement.nodes[each].can_fail() &&
        (nest.frame.axes[each] & axis_bit(program.row_axis())) != 0)
      return 0;
  }
  return narrow ? static_cast<int>(width.value) : 0;
}

/// Whether the node loads one element for each position, and those follow each other in memory.
bool is_listed_already(const Nest& nest, int id) {
  const Instruction& node = nest.statement.nodes[id];
  return node.op == Op::Load && !nest.program.has_row && nest.program.walked < 0 &&
         !node.dtype.swapped && node.form.lookups.empty() &&
         node.form.coefficient(nest.program.position_axis()).is(node.dtype.size);
}

}  // namespace

std::optional<Maths> Maths::of(Nest& nest) {
  const auto& s = nest.statement;
  if (!s.writes() || is_long(s) || nest.program.tiled || nest.program.stacks_rows ||
      nest.program.fetches_by(Fetch::Type::Crosswise))
    return {};
  const std::vector<int> arguments = find_arguments(nest);
  const auto fills_lanes = [&](int id) {
    const DType dtype = native(s.nodes[id].dtype);
    return dtype == f32 || dtype == f64 || dtype == i32 || dtype == i64;
  };
  int best = -1;
  int most = 0;
  for (int id = 0; id < std::ssize(s.nodes); ++id) {
    if (arguments[id] == id || !fills_lanes(id) || s.nodes[arguments[id]].dtype.size > 8 ||
        is_complex(s.nodes[arguments[id]].dtype))
      continue;
    const std::vector<bool> needed = needed_with(s.nodes, just(s.nodes, id), arguments[id]);
    int operations = 0;
    for (int each = 0; each <= id; ++each) {
      if (needed[each] && arguments[each] != each)
        operations += s.nodes[each].op == Op::Remainder ? kMinOperations : 1;  // That one loops.
    }
    const bool in_place = nest.natural_lanes() == 1 && is_listed_already(nest, arguments[id]);
    const int least = in_place ? kMinOperationsInPlace : kMinOperations;
    if (operations >= least && operations > most && narrow_width(nest, id) > 0)
      std::tie(best, most) = std::pair(id, operations);
  }
  if (best < 0) return {};
  return Maths(nest, arguments[best], best, narrow_width(nest, best));
}

Maths::Maths(Nest& nest, int input, int output, int width)
    : nest_(nest),
      b_(nest.b),
      input_(input),
      output_(output),
      width_(width),
      before_(with_inputs(nest.statement.nodes, just(nest.statement.nodes, input))),
      function_(needed_with(nest.statement.nodes, just(nest.statement.nodes, output), input)),
      inner_(function_.size()),
      arguments_(b_.local(b_.getInt64Ty(), kValues + kCacheLine)),
      values_(b_.local(b_.getInt64Ty(), kValues + kCacheLine)) {
  const auto& s = nest.statement;
  std::vector<bool> roots = function_;
  roots.flip();
  roots[input] = roots[output] = roots[s.value] = true;
  if (s.condition >= 0) roots[s.condition] = true;
  const std::vector<bool> outer = needed_with(s.nodes, std::move(roots), output);
  for (std::size_t id = 0; id < inner_.size(); ++id)
    inner_[id] = !outer[id] && (nest.frame.axes[id] & within_block(nest.program)) != 0;
  nest.hidden_nodes = static_cast<int>(std::ranges::count(inner_, true));
}

Table Maths::table_in(Value* memory, int node, Value* first) {
  const std::int64_t bytes = std::int64_t{width_} * nest_.statement.nodes[node].dtype.size;
  return {input_, output_, &inner_, b_.at(memory, b_.opaque(b_.CreateMul(first, b_.word(-bytes)))),
          width_};
}

Table Maths::table_from(Value* first) { return table_in(values_, output_, first); }

void Maths::list_arguments(const Span& block, const Table& listed) {
  const DType dtype = native(nest_.statement.nodes[input_].dtype);
  const auto list = [&](const Scope& points) {
    const Place place = points.place_in(listed, dtype);
    store(b_, place, spread(b_, points.cell(input_).number, place.lanes));
  };
  nest_.by_segment({block.outer.only(before_), block.first, block.last, block.origin},
                   [&](const Span& span) {
                     nest_.for_each_position(span, false, [&](const Scope& position) {
                       width_ > 1 ? nest_.for_each_in_row(position, list) : list(position);
                     });
                   });
}

Table Maths::tabulate(const Span& block) {
  const DType from = native(nest_.statement.nodes[input_].dtype);
  const DType to = nest_.statement.nodes[output_].dtype;
  const int lanes = kVectorsAtOnce * b_.features.vector_bytes / static_cast<int>(to.size);
  const auto item = [&](Value* memory, Value* at, DType dtype) {
    return b_.at(memory, b_.CreateMul(at, b_.word(dtype.size)));
  };
  Value* count =
      b_.CreateMul(b_.larger(b_.CreateSub(block.last, block.first), b_.word(0)), b_.word(width_));
  // The first `in_place` arguments are read straight from their array.
  Value* in_place = b_.word(0);
  Value* source = arguments_;
  if (is_listed_already(nest_, input_)) {
    const Instruction& node = nest_.statement.nodes[input_];
    const std::vector<bool> no_nodes(before_.size());
    in_place = b_.CreateAnd(count, -lanes);
    source = block.outer.only(no_nodes)
                 .bind(nest_.program.position_axis(), block.first)
                 .place(nest_.frame.array(node.operand), node.form, from)
                 .pointer;
  }
  list_arguments({block.outer, b_.CreateAdd(block.first, in_place), block.last, block.origin},
                 table_in(arguments_, input_, block.first));
  // The last vector is filled up with ones, which no function is slow on.
  store(b_, {item(arguments_, count, from), lanes, from},
        spread(b_, cast(b_, {b_.word(1)}, i64, from), lanes));
  b_.loop(b_.word(0), count, lanes, [&](Value* at) {
    Value* memory = b_.CreateSelect(b_.CreateICmpSLT(at, in_place), source, arguments_);
    const Number arguments = load(b_, {item(memory, at, from), lanes, from}).map([&](Value* part) {
      return b_.CreateFreeze(part);
    });
    store(b_, {item(values_, at, to), lanes, to},
          block.outer.only(function_).given(input_, {arguments}).bind_all().cell(output_).number);
  });
  return table_from(block.first);
}

void for_each_span_with_maths(Nest& nest, llvm::function_ref<void(const Span&)> body) {
  std::optional<Maths> maths =
      reads_neighbours(nest) || follows_ramps(nest) ? std::nullopt : Maths::of(nest);
  Builder& b = nest.b;
  for_each_numbered_block(nest, [&](const Span& stretch) {
    if (!maths) return nest.by_segment(stretch, body);
    b.loop(stretch.first, stretch.last, maths->positions(), [&](Value* first) {
      Value* last = b.smaller(b.CreateAdd(first, b.word(maths->positions())), stretch.last);
      const Table table = maths->tabulate({stretch.outer, first, last, stretch.origin});
      nest.by_segment({stretch.outer.with_table(table), first, last, stretch.origin}, body);
    });
  });
}

}  // namespace indexjit::cpu
