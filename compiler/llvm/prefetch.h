// Emits the prefetches that a program's `Fetch`es call for.
#pragma once

#include "compiler/llvm/scope.h"

namespace indexjit::cpu {

/// Where a loop finds the later points to prefetch for: so many coordinates on for each link, and
/// before the horizon.
struct Outlook {
  std::vector<Scope> outers;  ///< One for each link.
  Value* distance;
  Value* horizon;
};

/// In a chain such as `x[p[i]]`, the prefetch for `x` reads `p`, and would wait for it. So each
/// *link*, counted from the chain's end, is prefetched one distance further ahead.
class Prefetcher {
 public:
  /// Parts that write to scratch memory leave the destination out.
  Prefetcher(Frame& frame, bool with_destination, int axis);

  const int axis;  ///< Of the loop that prefetches: the position axis, or the row's.

  /// From here on, it prefetches nothing for these nodes.
  void leave_out(const std::vector<bool>& nodes);
  /// The same for all other nodes.
  void keep_to(std::vector<bool> nodes);

  /// Whether a position's row, if it has one, is known to fit a cache line.
  [[nodiscard]] bool has_narrow_rows() const;
  /// Whether `looked_up` has anything to do.
  [[nodiscard]] bool looks_ahead() const;
  /// The links of the longest chain, and at least one.
  [[nodiscard]] int links() const;
  /// How many points ahead to prefetch.
  Value* lookahead();
  /// For a loop within `outer` that ends at `last`, and would look `distance` points ahead.
  Outlook outlook(const Scope& outer, Value* last, Value* distance);

  /// What one link's lookups at `coordinate`, which must exist or be before the horizon, lead to.
  /// With `plain`, negative indices are not worth the instructions to wrap them.
  void looked_up(const Scope& outer, Value* coordinate, int link, bool plain = false);
  /// The same for all links but the first, which is at the `count` points from `coordinate` on.
  void later_links(const Outlook& outlook, Value* coordinate, int count, bool plain);
  /// The same for all links, at the points that the outlook gives for `coordinate`.
  void ahead_of(const Outlook& outlook, Value* coordinate, bool plain = false);
  /// A loop over [first, last) that does so before each `body`, but needn't
  /// compare each point with the horizon.
  void along(const Outlook& outlook, Value* first, Value* last, bool plain,
             llvm::function_ref<void(Value*)> body);
  /// The stacks that are looked up some passes after the one that `outer` is bound to, and what
  /// begins a segment some way after the one that it has entered.
  void later_spans(const Scope& outer);
  /// Whether the elements looked up at `coordinate` are close to some of those a good way on, as in
  /// a banded matrix or a mesh. The hardware then fetches them by itself. Null if there are none.
  Value* stays_near(const Scope& outer, Value* coordinate);
  /// The arrays that are walked in step with the positions, some way ahead of the `count`
  /// positions from `coordinate` on. A busy loop outruns the hardware's own prefetcher.
  void streams(const Scope& outer, Value* coordinate, int count);
  /// Of the same arrays, those with dense rows: the row at `coordinate`, which needn't exist.
  void row_streams(const Scope& outer, Value* coordinate);
  /// Of those, the ones that are fetched as `Stream`: a row some way ahead of `coordinate`.
  void wide_streams(const Scope& outer, Value* coordinate);
  /// The same arrays in a tile, where each position has a short stretch of them to itself.
  void tile_streams(const Scope& outer, Value* coordinate);
  /// The same arrays for a loop that skips positions: those in `keys` at `key_coordinate`, and the
  /// rows of the others at `coordinate`. A null coordinate leaves its arrays out.
  void skipping(const Scope& outer, Value* coordinate, const std::vector<bool>& keys,
                Value* key_coordinate);
  /// For a loop that takes positions in no order: the rows that these nodes load at one, and its
  /// row of the destination.
  void rows_of(const Scope& position, const std::vector<bool>& nodes, Value* destination);
  /// The long rows that those calls have left to the loop over the row.
  std::vector<LaterRow> take_later_rows() { return std::exchange(later_rows_, {}); }

 private:
  /// A position of a tile or a block takes several cache lines.
  static constexpr int kTilesAhead = 8;

  /// A load, or the destination.
  struct Target {
    const Argument& operand;
    const Address& form;
    DType dtype;
    const Fetch& fetch;
    int node;  ///< -1 for the destination.
    int link = 0;
  };

  void number_links();
  [[nodiscard]] bool has_unrolled_rows() const;
  [[nodiscard]] bool wants(Fetch::Type type) const;
  /// Whether `looked_up` prefetches for it.
  [[nodiscard]] bool is_ahead(const Target& target) const;
  [[nodiscard]] bool is_in_link(const Target& target, int link) const;
  [[nodiscard]] bool is_stream(const Target& target) const;
  /// Whether wide rows that follow each other into registers need prefetching.
  [[nodiscard]] bool outruns_hardware(const Target& target) const;
  /// Where a prefetch for it is to leave its line.
  [[nodiscard]] Keep keep_of(const Target& target) const;
  /// The streams that it makes: one, or in a narrow Fortran-ordered array one for each column.
  [[nodiscard]] std::int64_t columns_apart(const Target& target) const;
  /// The nodes that the addresses of the targets need for which `applies` holds.
  [[nodiscard]] std::vector<bool> address_nodes(
      llvm::function_ref<bool(const Target&)> applies) const;
  Value* address(const Scope& scope, const Target& target);
  Value* stream_address(const Scope& outer, const Target& target, Value* coordinate);

  /// A scope for guesses, as yet without nodes, in the pass that comes `passes` after that of
  /// `outer`, or in the last. Null stands for none.
  Scope later_pass(const Scope& outer, Value* passes);
  /// How many passes take so many points, at least.
  Value* passes_for(Value* points);
  /// The number of rows or stacks of this size that should be under way.
  Value* under_way(Value* bytes);

  void stacks(const Scope& outer);
  /// Of a later segment, the stretch that it begins with, or what its first positions look up.
  void segments(const Scope& outer);
  void segment_start(const Target& target, const Scope& first, const Scope& final);
  /// Of one item, unless it has dense rows.
  Value* row_bytes(const Target& target);
  void row(Value* start, const Target& target) { row(start, target, keep_of(target)); }
  void row(Value* start, const Target& target, Keep keep);
  /// Sees to all of the first link, if that is a row and scalars behind the same lookups.
  bool record(const Scope& later);
  /// All lines of so many bytes, of which there is at least one.
  void stretch(Value* start, Value* bytes);

  Frame& frame_;
  Builder& b_;
  const Program& program_;
  std::vector<Target> targets_;
  std::vector<LaterRow> later_rows_;
  const std::vector<bool> no_nodes_;
};

/// Prefetches the `count` columns from `column` on of the position's later rows.
void prefetch_columns(Builder& b, const Scope& position, Value* column, int count);
/// The same where no next chunk follows soon: columns that begin within a line end in one more.
void prefetch_all_columns(Builder& b, const Scope& position, Value* column, int count);

/// Whether rows of this size, in an array with the usual alignment, may reach into two cache lines.
bool may_straddle(std::int64_t row_bytes);

}  // namespace indexjit::cpu
