#include "compiler/llvm/gathered.h"

namespace indexjit::cpu {
namespace {

constexpr int kMostUnrolledNodes = 16;

bool is_side_by_side(const Frame& frame, const Address& form, DType dtype, int axis) {
  return vector_step(form, axis, dtype) == 1 &&
         std::ranges::none_of(form.lookups, [&](const auto& term) {
           return (frame.axes[term.id] & axis_bit(axis)) != 0;
         });
}

/// Whether a node that varies along the axis can be worked out for several points at once.
bool suits_lanes(const Frame& frame, const Instruction& node, int axis) {
  if (node.op == Op::Lookup || node.op == Op::Segment || row_of(node.op).divides) return false;
  return node.op != Op::Load || is_side_by_side(frame, node.form, node.dtype, axis);
}

/// The instructions that a point saves on a node, counting only those that compete with shuffles.
int saving(const Instruction& node) {
  constexpr int kSlow = 4;
  if (!is_real(node.dtype)) return 0;
  return node.op == Op::Divide || node.op == Op::Sqrt ? kSlow : 1;
}

}  // namespace

bool writes_side_by_side(const Frame& frame, int axis) {
  const auto& to = frame.statement.destination;
  return frame.statement.writes() && is_side_by_side(frame, to.form, to.dtype, axis);
}

std::optional<Gathered> Gathered::of(const Frame& frame, int axis) {
  const auto& s = frame.statement;
  if (!s.writes() || is_long(s)) return {};
  Gathered gathered;
  gathered.axis_ = axis;
  std::vector<bool> by_point(s.nodes.size());
  std::vector<bool> needed(s.nodes.size());
  needed[s.value] = true;
  if (s.condition >= 0) needed[s.condition] = true;
  int saved = 0;
  for (int id = static_cast<int>(s.nodes.size()) - 1; id >= 0; --id) {
    const Instruction& node = s.nodes[id];
    by_point[id] = node.can_fail();
    if (!needed[id]) continue;
    const bool varies = (frame.axes[id] & axis_bit(axis)) != 0;
    if (is_complex(node.dtype) || node.dtype.kind == Kind::Opaque) return {};
    if (!varies || suits_lanes(frame, node, axis)) {
      node.for_each_input([&](int input) { needed[input] = true; });
      saved += varies ? saving(node) : 0;
    } else {
      by_point[id] = true;
      gathered.handed_over_.push_back(id);
    }
  }
  // Each value that is handed over takes a shuffle, and the one store makes up for the first.
  if (gathered.handed_over_.empty() || saved < std::ssize(gathered.handed_over_)) return {};
  gathered.by_point_ = with_inputs(s.nodes, std::move(by_point));
  int length = 0;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    if (!gathered.by_point_[id] || (frame.axes[id] & axis_bit(axis)) == 0) continue;
    length += s.nodes[id].op == Op::Segment ? kMostUnrolledNodes + 1 : 1;  // It may search.
  }
  gathered.has_short_lookups_ = length <= kMostUnrolledNodes;
  gathered.in_vectors_ = std::move(needed);
  return gathered;
}

Scope Gathered::joined(Builder& b, const Scope& outer, std::span<const Scope> points,
                       Value* first) const {
  const auto lanes = static_cast<int>(points.size());
  const auto vector_of = [&](auto part_of) {
    Value* vector = llvm::PoisonValue::get(Builder::widened(part_of(points[0])->getType(), lanes));
    for (int lane = 0; lane < lanes; ++lane)
      vector = b.CreateInsertElement(vector, part_of(points[lane]), lane);
    return vector;
  };
  Scope all = outer.only(in_vectors_);
  for (const int id : handed_over_) {
    Cell cell{{vector_of([&](const Scope& point) { return point.cell(id).number.real; })}};
    if (points[0].cell(id).valid != nullptr)
      cell.valid = vector_of([&](const Scope& point) { return point.cell(id).valid; });
    all = all.given(id, cell);
  }
  return all.bind(axis_, first, lanes);
}

}  // namespace indexjit::cpu
