// A lowered statement: what every back end consumes, with no number that a kernel doesn't bake in.
#pragma once

#include <string>

#include "compiler/ir/statement.h"

namespace indexjit {

/// A number that is baked into the kernel, or read from the run-time argument `index`.
struct Argument {
  std::int32_t index = -1;
  std::int64_t value = 0;

  [[nodiscard]] bool baked() const { return index < 0; }
  [[nodiscard]] bool is(std::int64_t number) const { return baked() && value == number; }
  friend bool operator==(const Argument&, const Argument&) = default;
};

using Instruction = BasicNode<Argument>;
using Address = BasicForm<Argument>;

/// How a CPU kernel hides the latency of an access.
struct Fetch {
  enum class Type : std::uint8_t {
    Demand,    ///< Left to the hardware.
    Elements,  ///< Prefetches the element of a later point on the innermost axis.
    Rows,      ///< Prefetches the row of a later position.
    Window,    ///< Prefetches what the next position's row picks from, from `low` on.
    Shuffle,   ///< The table is at most 256 bytes, and can stay in registers.
  };
  Type type = Type::Demand;
  Argument low{};
  Argument step{};             ///< The bytes of a window for each column of the row.
  std::int32_t most_step = 0;  ///< A bound on that, which sets how often to prefetch.
};

struct Program {
  BasicStatement<Argument> statement;
  /// The last axis is a row, which each position runs in full. Points of a row never meet.
  bool has_row = false;
  bool tiled = false;          ///< A kernel call covers only some columns of the row.
  std::vector<Fetch> fetches;  ///< One for each node, then one for the destination.

  /// The last of the axes that make up the positions.
  [[nodiscard]] int position_axis() const { return statement.rank() - (has_row ? 2 : 1); }
  [[nodiscard]] int row_axis() const { return has_row ? statement.rank() - 1 : -1; }
};

/// Bytes that are equal exactly when two programs are.
std::string signature(const Program& program);

}  // namespace indexjit
