// Evaluates a lowered program's nodes at one point at a time, for the interpreter's parts.
#pragma once

#include "compiler/ir/numbers.h"
#include "compiler/passes/program.h"
#include "runtime/system/inline_vector.h"
#include "templates/cpu/job.h"

namespace indexjit {

class Evaluator {
 public:
  Evaluator(const Program& program, const std::int64_t* arguments, char* const* arrays);

  const Program& program;
  const BasicStatement<Argument>& statement;

  [[nodiscard]] std::int64_t number(const Argument& argument) const {
    return argument.baked() ? argument.value : arguments_[argument.index];
  }
  /// Without rows, there is the one column 0.
  [[nodiscard]] std::int64_t end_of_row(const cpu::Piece& piece) const {
    return program.has_row ? std::min(number(statement.extents.back()), piece.last_column) : 1;
  }

  void move_to(std::int64_t position);
  /// On the last of the axes that make up the positions.
  [[nodiscard]] std::int64_t coordinate() const { return point_[program.position_axis()]; }
  /// Evaluates the nodes, or those that are `wanted`, in this column. False if one fails.
  bool evaluate(std::int64_t column, const std::vector<bool>* wanted = nullptr);

  // These are about the point that was evaluated last.
  [[nodiscard]] Element element(int node) const { return cells_[node].element; }
  [[nodiscard]] bool enabled() const {
    const int condition = statement.condition;
    return condition < 0 || (cells_[condition].valid && cells_[condition].element.low != 0);
  }
  [[nodiscard]] std::int64_t destination_offset() const {
    return offset(statement.destination.form);
  }
  [[nodiscard]] char* destination() const { return destination_array() + destination_offset(); }

  [[nodiscard]] char* destination_array() const {
    return arrays_[number(statement.destination.operand)];
  }
  /// Where one of a `Segment` node's segments begins.
  [[nodiscard]] std::int64_t segment_start(const Instruction& node, std::int64_t segment) const;
  /// The last of them that begins at or before a position: from -1 up to their number.
  [[nodiscard]] std::int64_t last_begun(const Instruction& node, std::int64_t position) const;
  /// The offset of a segment's total, for the outer coordinates of the position.
  [[nodiscard]] std::int64_t key_of(std::int64_t segment) const;

  /// Whether the condition is the same for a position's whole row, if it has one.
  [[nodiscard]] bool skips_whole_rows() const;

 private:
  struct Cell {
    Element element;
    bool valid = true;
  };

  [[nodiscard]] std::int64_t offset(const Address& form) const;
  bool evaluate(const Instruction& node, Cell& cell);

  const std::int64_t* arguments_;
  char* const* arrays_;
  InlineVector<Cell, 32> cells_;
  InlineVector<std::int64_t, 8> point_;
};

}  // namespace indexjit
