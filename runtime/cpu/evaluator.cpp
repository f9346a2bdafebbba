#include "runtime/cpu/evaluator.h"

namespace indexjit {

Evaluator::Evaluator(const Program& program, const std::int64_t* arguments, char* const* arrays)
    : program(program), statement(program.statement), arguments_(arguments), arrays_(arrays) {
  std::ranges::fill_n(cells_.extend(statement.nodes.size()), std::ssize(statement.nodes), Cell{});
  std::ranges::fill_n(point_.extend(statement.rank()), statement.rank(), 0);
}

std::int64_t Evaluator::offset(const Address& form) const {
  std::int64_t sum = number(form.constant);
  for (const auto& [axis, stride] : form.axes) sum += number(stride) * point_[axis];
  for (const auto& [id, stride] : form.lookups) {
    sum += number(stride) * static_cast<std::int64_t>(cells_[id].element.low);
  }
  return sum;
}

void Evaluator::move_to(std::int64_t position) {
  for (int axis = program.position_axis(); axis > 0; --axis) {
    point_[axis] = position % number(statement.extents[axis]);
    position /= number(statement.extents[axis]);
  }
  point_[0] = position;
}

std::int64_t Evaluator::segment_start(const Instruction& node, std::int64_t segment) const {
  const Instruction& first = statement.nodes[node.b];
  const char* offsets = arrays_[number(first.operand)] + number(first.form.constant);
  return static_cast<std::int64_t>(
      load_element(offsets + segment * first.dtype.size, first.dtype).low);
}

std::int64_t Evaluator::key_of(std::int64_t segment) const {
  const Address& form = statement.destination.form;
  std::int64_t key = number(form.constant);
  for (const auto& [axis, stride] : form.axes)
    key += axis != program.row_axis() ? number(stride) * point_[axis] : 0;
  return form.lookups.empty() ? key : key + number(form.lookups[0].coefficient) * segment;
}

std::int64_t Evaluator::last_begun(const Instruction& node, std::int64_t position) const {
  std::int64_t low = -1;
  for (std::int64_t high = number(node.bound); low < high;) {
    const std::int64_t middle = low + (high - low + 1) / 2;
    segment_start(node, middle) <= position ? low = middle : high = middle - 1;
  }
  return low;
}

bool Evaluator::skips_whole_rows() const {
  return statement.condition >= 0 &&
         (!program.has_row ||
          (dependencies(statement.nodes)[statement.condition] & axis_bit(program.row_axis())) == 0);
}

bool Evaluator::evaluate(std::int64_t column, const std::vector<bool>* wanted) {
  if (program.has_row) point_[program.row_axis()] = column;
  for (std::size_t id = 0; id < statement.nodes.size(); ++id) {
    if ((wanted == nullptr || (*wanted)[id]) && !evaluate(statement.nodes[id], cells_[id]))
      return false;
  }
  return true;
}

bool Evaluator::evaluate(const Instruction& node, Cell& cell) {
  if (node.op == Op::Fill) {
    cell = cells_[cells_[node.a].valid ? node.a : node.b];
    return true;
  }
  if (node.op == Op::Select) {
    const Cell& truth = cells_[node.c];
    cell = truth.valid ? cells_[truth.element.low != 0 ? node.a : node.b] : truth;
    return true;
  }
  cell = {};
  node.for_each_input([&](int input) { cell.valid = cell.valid && cells_[input].valid; });
  if (!cell.valid) return true;
  const Element a = node.a < 0 ? Element{} : cells_[node.a].element;
  const Element b = node.b < 0 ? Element{} : cells_[node.b].element;
  switch (node.op) {
    case Op::Constant:
      cell.element = from_bits(number(node.bits[0]), number(node.bits[1]), node.dtype);
      break;
    case Op::Load:
      cell.element = load_element(arrays_[number(node.operand)] + offset(node.form), node.dtype);
      break;
    case Op::Coordinate: cell.element.low = offset(node.form); break;
    case Op::Guard: cell.element = a; break;
    case Op::When: cell = {a, b.low != 0}; break;
    case Op::Bitcast: cell.element = bitcast(a, node.dtype); break;
    case Op::Segment: {
      const std::int64_t segment = last_begun(node, static_cast<std::int64_t>(a.low));
      cell.valid = segment >= 0 && segment < number(node.bound);
      cell.element.low = cell.valid ? segment : 0;
      break;
    }
    case Op::Cast: cell.element = cast(a, statement.nodes[node.a].dtype, node.dtype); break;
    case Op::Lookup: {
      const bool is_signed = statement.nodes[node.a].dtype.kind == Kind::Int;
      const __int128 index = is_signed ? __int128{static_cast<std::int64_t>(a.low)} : a.low;
      const auto position = resolve_index(index, number(node.bound), node.mode, node.wrap_negative);
      cell = {{static_cast<std::uint64_t>(position.value_or(0))}, position.has_value()};
      return cell.valid || node.mode == Mode::Fill;
    }
    default:  // The elementwise ones.
      cell.element = compute(node.op, native(statement.nodes[node.a].dtype), a, b);
      return !node.can_fail() || b.low != 0;
  }
  return true;
}

}  // namespace indexjit
