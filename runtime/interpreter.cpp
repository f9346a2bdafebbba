#include "runtime/interpreter.h"

#include "compiler/ir/numbers.h"
#include "runtime/inline_vector.h"

namespace indexjit {
namespace {

using driver::Piece;

class Interpreter {
 public:
  Interpreter(const Program& program, const std::int64_t* arguments, char* const* arrays)
      : program_(program), s_(program.statement), arguments_(arguments), arrays_(arrays) {
    std::ranges::fill_n(cells_.extend(s_.nodes.size()), std::ssize(s_.nodes), Cell{});
    std::ranges::fill_n(point_.extend(s_.rank()), s_.rank(), 0);
  }

  std::int64_t direct(const Piece& piece) {
    std::int64_t kept = s_.compacts ? piece.low : 0;
    for (std::int64_t position = piece.begin; position < piece.end; ++position) {
      move_to(position);
      bool any = false;
      for (std::int64_t column = piece.first_column; column < end_of_row(piece); ++column) {
        if (!evaluate(column)) return driver::kFailed;
        if (!enabled() || (s_.compacts && kept == piece.high)) continue;
        any = true;
        if (s_.writes()) write(destination() + kept * number(s_.compact_stride));
      }
      if (any) ++kept;
    }
    return kept;
  }

  std::int64_t keys(const Piece& piece) {
    const std::vector<bool> wanted = destination_nodes(s_);
    // A condition that varies along the row is left to the part that writes.
    const bool per_position =
        s_.condition >= 0 && (!program_.has_row || (dependencies(s_.nodes)[s_.condition] &
                                                    axis_bit(program_.row_axis())) == 0);
    for (std::int64_t position = piece.begin; position < piece.end; ++position) {
      move_to(position);
      if (!evaluate(0, &wanted)) return driver::kFailed;
      piece.keys[position - piece.begin] =
          per_position && !enabled() ? driver::kNoKey : offset(s_.destination.form);
    }
    return 0;
  }

  std::int64_t grouped(const Piece& piece) {
    for (std::int64_t first = piece.begin, last = first; first < piece.end; first = last) {
      while (last < piece.end && piece.keys[last] == piece.keys[first]) ++last;
      for (std::int64_t column = piece.first_column; column < end_of_row(piece); ++column) {
        if (!reduce_group(std::span(piece.positions + first, last - first), column))
          return driver::kFailed;
      }
    }
    return 0;
  }

  std::optional<Failure> find_failure(std::int64_t begin, std::int64_t end) {
    for (std::int64_t position = begin; position < end; ++position) {
      move_to(position);
      if (!evaluate(0)) return Failure{position, failed_, index_of(s_.nodes[failed_])};
    }
    return std::nullopt;
  }

 private:
  struct Cell {
    Element element;
    bool valid = true;
  };

  [[nodiscard]] std::int64_t number(const Argument& argument) const {
    return argument.baked() ? argument.value : arguments_[argument.index];
  }
  [[nodiscard]] std::int64_t end_of_row(const Piece& piece) const {
    return program_.has_row ? std::min(number(s_.extents.back()), piece.last_column) : 1;
  }

  [[nodiscard]] std::int64_t offset(const Address& form) const {
    std::int64_t sum = number(form.constant);
    for (const auto& [axis, stride] : form.axes) sum += number(stride) * point_[axis];
    for (const auto& [id, stride] : form.lookups) {
      sum += number(stride) * static_cast<std::int64_t>(cells_[id].element.low);
    }
    return sum;
  }

  void move_to(std::int64_t position) {
    for (int axis = program_.position_axis(); axis > 0; --axis) {
      point_[axis] = position % number(s_.extents[axis]);
      position /= number(s_.extents[axis]);
    }
    point_[0] = position;
  }

  [[nodiscard]] __int128 index_of(const Instruction& lookup) const {
    const std::uint64_t bits = cells_[lookup.a].element.low;
    if (s_.nodes[lookup.a].dtype.kind == Kind::Int) return static_cast<std::int64_t>(bits);
    return bits;
  }

  /// False if a node fails.
  bool evaluate(std::int64_t column, const std::vector<bool>* wanted = nullptr) {
    if (program_.has_row) point_[program_.row_axis()] = column;
    for (std::size_t id = 0; id < s_.nodes.size(); ++id) {
      if ((wanted != nullptr && !(*wanted)[id]) || evaluate(s_.nodes[id], cells_[id])) continue;
      failed_ = static_cast<int>(id);
      return false;
    }
    return true;
  }

  bool evaluate(const Instruction& node, Cell& cell) {
    if (node.op == Op::Fill) {
      cell = cells_[cells_[node.a].valid ? node.a : node.b];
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
      case Op::Cast: cell.element = cast(a, s_.nodes[node.a].dtype, node.dtype); break;
      case Op::Lookup: {
        const auto position =
            resolve_index(index_of(node), number(node.bound), node.mode, node.wrap_negative);
        cell = {{static_cast<std::uint64_t>(position.value_or(0))}, position.has_value()};
        return cell.valid || node.mode == Mode::Fill;
      }
      default:
        cell.element = compute(node.op, node.dtype, a, b);
        return !node.can_fail() || b.low != 0;
    }
    return true;
  }

  [[nodiscard]] bool enabled() const {
    return s_.condition < 0 ||
           (cells_[s_.condition].valid && cells_[s_.condition].element.low != 0);
  }
  [[nodiscard]] char* destination() const {
    return arrays_[number(s_.destination.operand)] + offset(s_.destination.form);
  }

  void write(char* address) const {
    const DType dtype = s_.destination.dtype;
    Element value = cells_[s_.value].element;
    if (s_.reduces())
      value = combine(s_.combine, native(dtype), load_element(address, dtype), value);
    store_element(address, dtype, value);
  }

  bool reduce_group(std::span<const std::int64_t> positions, std::int64_t column) {
    const DType dtype = s_.destination.dtype;
    char* address = nullptr;
    Element total;
    for (const std::int64_t position : positions) {
      move_to(position);
      if (!evaluate(column)) return false;
      if (!enabled()) continue;
      if (address == nullptr) {
        address = destination();
        total = cast(load_element(address, dtype), dtype, f32);
      }
      total = combine(s_.combine, f32, total, cast(cells_[s_.value].element, dtype, f32));
    }
    if (address != nullptr) store_element(address, dtype, cast(total, f32, dtype));
    return true;
  }

  const Program& program_;
  const BasicStatement<Argument>& s_;
  const std::int64_t* arguments_;
  char* const* arrays_;
  InlineVector<Cell, 32> cells_;
  InlineVector<std::int64_t, 8> point_;
  int failed_ = -1;
};

}  // namespace

std::int64_t interpret(const Program& program, driver::Part part, const std::int64_t* arguments,
                       char* const* arrays, const Piece& piece) {
  Interpreter interpreter(program, arguments, arrays);
  if (part == driver::Part::Keys) return interpreter.keys(piece);
  return part == driver::Part::Grouped ? interpreter.grouped(piece) : interpreter.direct(piece);
}

std::optional<Failure> find_failure(const Program& program, const std::int64_t* arguments,
                                    char* const* arrays, std::int64_t begin, std::int64_t end) {
  return Interpreter(program, arguments, arrays).find_failure(begin, end);
}

}  // namespace indexjit
