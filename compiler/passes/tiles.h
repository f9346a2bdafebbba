// Orders and tiles the loops of a statement whose arrays are contiguous along different axes. The
// loops' order decides how a sum is cut, so these rules use fixed sizes and not the machine's.
#pragma once

#include "compiler/ir/statement.h"
#include "compiler/passes/program.h"

namespace indexjit {

/// Columns in a tile. Each may be a stream of its own, and all of them in one set of the cache.
inline constexpr std::int64_t kTile = 8;
/// Kernels unroll a tile of that many columns, or of this many. No tile has a count between them.
inline constexpr std::int64_t kMostUnrolledTile = 2 * kTile;
/// Positions in a block that is transposed.
inline constexpr int kBlockPositions = 64;
/// A row of up to so many columns may be unrolled, with a stream for each.
inline constexpr std::int64_t kMostColumnsApart = 12;

/// Whether a read takes so few indices along its last axis, and the same ones at each of so many
/// positions, that a kernel should keep them in registers.
bool reads_few_columns(const Statement& statement, const std::vector<AxisSet>& axes);

/// The axis that should be innermost in place of an index's, or -1 if there is none.
int better_row(const Statement& statement);

/// Where a short row lies inside an index's axis, and an array is contiguous along a long axis
/// further out: the order of the loops that swaps the two. Otherwise empty.
std::vector<int> order_for_short_row(const Statement& statement);

/// Where the arrays that are looked up and another are contiguous along two axes that are not the
/// last two: the order of the loops in which blocks of those can be transposed. Otherwise empty.
std::vector<int> order_for_blocks(const Statement& statement);

/// How many columns of the row to take through all positions at a time; 0 means all of them.
/// `axes` are the nodes' dependencies.
std::int64_t tile_width(const Statement& statement, const std::vector<AxisSet>& axes);

/// How many passes along the last axis gain from running side by side; see `Program::abreast`.
int passes_abreast(const Statement& statement, const std::vector<AxisSet>& axes);

/// Whether an access runs along the positions in memory, and across the row.
bool is_crosswise(const Statement& statement, const Form& form, DType dtype);
/// Whether so few rows of items of this size are better interleaved than transposed in squares.
constexpr bool is_woven(std::int64_t rows, std::int64_t item_size) {
  return rows <= 4 || rows < 16 / item_size;
}
/// Whether the destination is crosswise, and holds for each column just the items of so few
/// positions.
bool weaves(const Statement& statement);
/// Whether the row runs in vectors once blocks of its crosswise accesses are transposed.
bool transposes(const Statement& statement, const std::vector<AxisSet>& axes);
/// For such a statement whose destination is crosswise.
CopyRoute copy_route(const Statement& statement);
/// Whether such a row is so narrow that its elements are better moved one by one, if it is
/// unrolled.
bool takes_columns_apart(const Statement& statement, const std::vector<AxisSet>& axes);

}  // namespace indexjit
