// A lowered statement: what every back end consumes, with no number that a kernel doesn't bake in.
#pragma once

#include <algorithm>
#include <string>

#include "compiler/ir/statement.h"
#include "compiler/passes/tickets.h"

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
    Demand,     ///< Left to the hardware.
    Elements,   ///< Prefetches the element of a later point on the innermost axis.
    Rows,       ///< Prefetches the row of a later position.
    Stream,     ///< The same for wide rows that follow each other, or a long pass.
    Stacks,     ///< Prefetches all that a later pass along the position axis takes, from `low` on.
    Window,     ///< Prefetches what a later position's row picks from, from `low` on.
    Shuffle,    ///< The table is at most 256 bytes, and can stay in registers.
    Crosswise,  ///< Contiguous along the positions and not the row, so blocks are transposed.
  };
  Type type = Type::Demand;
  Argument low{};
  Argument step{};             ///< The bytes of a window for each column of the row, or of a stack.
  std::int32_t most_step = 0;  ///< A bound on the former, which sets how often to prefetch.
  /// Each of the walked segments has a place of its own, so the start of a later one is prefetched.
  bool by_segment = false;
  /// The rows are those of the segments, which only a part that reorders positions must prefetch.
  bool rises = false;
};

/// How far ahead a CPU kernel prefetches; see `cpu::Tuning`.
struct Distances {
  std::int64_t elements = 0, narrow_rows = 0, row_bytes = 0, stream_bytes = 0;
  std::int64_t style = 0;
};

/// Baked rows of up to this many elements are emitted without a loop.
inline constexpr int kMaxUnrolledRow = 64;
/// So many indices that each position takes alike are looked up once, and kept in registers.
inline constexpr int kMostFixedColumns = 12;
/// Bytes of a row from which `memcpy` beats a loop within the cache, and a streamed row's ends
/// hardly count.
inline constexpr std::int64_t kLongCopy = 1024;
/// Slices with a step of up to this many items are read in whole vectors, and then shuffled.
inline constexpr int kMaxVectorStep = 4;

/// A long statement gets a kernel whose size, and so whose compile time, is linear in its nodes:
/// few copies of its body, and no numbers held in registers across it.
template <class N>
bool is_long(const BasicStatement<N>& statement) {
  constexpr std::ptrdiff_t kMostNodes = 64;
  const std::ptrdiff_t size = std::ssize(statement.nodes);
  if (size <= kMostNodes || size > 4 * kMostNodes) return size > kMostNodes;
  // A term of a function like `exp` is a constant and two operations, which don't count: loops
  // that hold a long function are seldom unrolled.
  const auto is_term = [](const auto& node) { return node.op == Op::Constant && node.proven; };
  return size - 3 * std::ranges::count_if(statement.nodes, is_term) > kMostNodes;
}

/// Whether each position looks up along the last axis, and by the same indices. `axes` are the
/// nodes' dependencies.
template <class N>
bool has_fixed_columns(const BasicStatement<N>& statement, const std::vector<AxisSet>& axes) {
  const AxisSet row = axis_bit(statement.rank() - 1);
  bool any = false;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    if (statement.nodes[id].op != Op::Lookup || (axes[id] & row) == 0) continue;
    if (axes[id] != row) return false;
    any = true;
  }
  return any && statement.condition < 0 && !is_long(statement);
}

/// Whether the statement is an extreme along one axis whose values are cheap to work out in
/// vectors, so that those which can't change any total may be skipped.
template <class N>
bool can_be_sieved(const BasicStatement<N>& statement) {
  constexpr std::size_t kMostNodes = 40;
  const auto needs_scalars = [](const auto& node) {
    return !node.form.lookups.empty() || row_of(node.op).divides || node.op == Op::Segment ||
           (node.op == Op::Lookup && node.mode == Mode::Wrap);
  };
  return row_of(statement.combine).compares && statement.rank() == 1 &&
         statement.nodes.size() <= kMostNodes &&
         std::ranges::none_of(statement.nodes, needs_scalars);
}

/// How terms without rows become a total in registers. Both of the last two sum in lanes.
enum class Summing : std::uint8_t {
  InOrder,
  InVectors,
  Buffered,  ///< A loop that knows nothing of segments works the terms out first.
};

/// Where short segments of narrow rows find their terms; see compiler/llvm/short_rows.h.
enum class ShortRowTerms : std::uint8_t {
  None,      ///< They take the usual loop.
  InPlace,   ///< Each works them out, also past its end.
  Buffered,  ///< They cost too much for that, or can fail, so one loop works each out beforehand.
  Spread,    ///< In the table that a program which `spreads` fills anyway.
};

/// How a plain copy of rows reaches a crosswise destination. Lines that lie a high power of two
/// apart share a few sets of the cache, which makes the straight way up to three times slower.
struct CopyRoute {
  bool is_long = false;  ///< For such a destination: each of its columns gets many lines at a time.
  bool by_stack = false;  ///< For many such rows: each line is read once, and whole.
};

struct Program {
  /// Its `start` is `Given` unless the kernel itself starts the totals.
  BasicStatement<Argument> statement;
  /// The last axis is a row, which each position runs in full. Points of a row never meet, unless
  /// they are twins, or it is reduced.
  bool has_row = false;
  bool reduces_row = false;   ///< Each position has a total of its own, which is that of its row.
  bool banded = false;        ///< The row runs in a loop, which can keep to a band of columns.
  bool banded_lists = false;  ///< Lists and segments may get such a band, whatever the row's form.
  bool tiled = false;         ///< Every call does, since the row is strided; see `tile_width`.
  int short_tile = 0;         ///< The columns of a whole tile, if they are few enough to unroll.
  /// It sets its destination without reading it, so writing a point twice does no harm.
  bool rewritable = false;
  CopyRoute copy_route = {};
  TicketKind tickets{};
  /// The positions stop one axis earlier. Only the parts for stacked tickets have that.
  bool stacks_rows = false;
  /// If over 1, the statement scatters along the second of two axes, by the same indices for each
  /// coordinate of the first. The direct part takes so many of those at a time.
  int abreast = 1;
  /// A `Segment` node of the position axis's coordinate, if loops take a segment at a time.
  int walked = -1;
  bool spreads = false;    ///< Its vectors cross those segments; see spread.h.
  bool stretches = false;  ///< See `runs_in_stretches`.
  /// In place of `walked`, such a node whose values are listed for a block of positions at a time.
  int numbered = -1;
  Summing summing = Summing::InOrder;
  ShortRowTerms short_rows = ShortRowTerms::None;
  bool uneven_segments = false;  ///< Segments of scalars may each take a reach, past their ends.
  std::vector<Fetch> fetches;    ///< One for each node, then one for the destination.
  Distances ahead{};
  /// The axes whose indices go on, past the end, as those of the next pass along the axis before.
  /// Prefetches follow them there.
  AxisSet runs_on = 0;
  /// The other axes that are too short to look ahead along. Prefetches are for the same coordinate
  /// of a later pass.
  AxisSet short_axes = 0;
  /// On CUDA, the most elements of a row that a thread takes at once.
  int most_lanes = 16;

  [[nodiscard]] bool fetches_by(Fetch::Type type) const {
    return std::ranges::find(fetches, type, &Fetch::type) != fetches.end();
  }
  [[nodiscard]] bool has_twins() const { return has_row && statement.twins; }
  /// The last of the axes that make up the positions.
  [[nodiscard]] int position_axis() const {
    return statement.rank() - (stacks_rows ? 3 : has_row ? 2 : 1);
  }
  [[nodiscard]] int row_axis() const { return has_row ? statement.rank() - 1 : -1; }
};

/// Bytes that are equal exactly when two programs are.
std::string signature(const Program& program);

}  // namespace indexjit
