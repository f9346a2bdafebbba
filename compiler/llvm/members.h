// Walks the positions that share a key, and keeps their row of totals in registers meanwhile.
#pragma once

#include "compiler/llvm/columns.h"
#include "compiler/llvm/maths.h"
#include "compiler/llvm/spread.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {

/// Whether rows of totals that are stored only once may go past the caches.
bool streams_totals(const Nest& nest);

/// Serves the segments, or the runs, of one stretch of the position axis.
class Members {
 public:
  /// None of them has positions from `end` on.
  Members(Nest& nest, const Span& stretch, Value* end);

  struct Target {
    Value* row;
    Value* initial = nullptr;    ///< Without it, the totals go on from what is stored.
    Value* length = nullptr;     ///< For a statement with a finish.
    Value* later_row = nullptr;  ///< Of the destination, to be prefetched along the way.
    /// For a statement that rounds its totals: if the span `is_whole` they end up here, and `row`
    /// only holds them between blocks.
    Value* halves = nullptr;
    Value* is_whole = nullptr;
  };

  /// Combines the span's rows, in order, into the target's.
  void reduce_rows(const Span& span, Target to);
  /// Prefetches past the span's end, where the next one goes on from there.
  void one_by_one(const Span& span, Value* first, Value* last, Body body);
  /// Null unless the terms are worked out across segments.
  Spread* spread() { return spread_ ? &*spread_ : nullptr; }
  /// `outer`, with any long function worked out for these positions, which must be few enough.
  Scope with_table(const Scope& outer, Value* first, Value* last);
  /// A table that has these positions, which must be few enough. It serves later spans too.
  Table table_for(const Span& span, Value* first, Value* last);

 private:
  /// Positions [first, last) of a span.
  struct Rows {
    const Span& span;
    Value *first, *last;
    const Target& to;
  };

  /// Takes as many columns at a time as the registers hold, each with a loop over the rows.
  void in_passes(const Rows& rows);
  /// Takes exactly `count` rows, without a loop over them. Returns the first column that is left.
  Value* side_by_side(const Rows& rows, int count);
  void reduce_columns(const Rows& rows, const Pass& pass,
                      llvm::function_ref<void(Body)> for_each_position);
  void prefetch(const Scope& position, const Pass& pass);
  /// For a row whose elements are looked up one by one.
  void prefetch_elements(const Scope& position, const Pass& pass);
  void store_totals(const Rows& rows, const Pass& pass);
  /// Stores past the caches where that `may` be done, and the places are whole lines.
  void store_or_stream(const std::vector<Place>& places, const std::vector<Value*>& values,
                       Value* active, Value* may);
  Value* may_stream(const Place& place);
  [[nodiscard]] int tabled_positions() const;
  void one_by_one(const Scope& outer, Value* first, Value* last, Value* end, Body body);

  Nest& nest_;
  Builder& b_;
  Totals totals_;
  const Span& stretch_;
  Value* end_;
  DType dtype_;
  int axis_;
  std::optional<Spread> spread_;
  std::optional<Maths> maths_;                  ///< Never both.
  Value* terms_ = nullptr;                      ///< The table of rows that `spread_` fills,
  std::vector<bool> spread_nodes_;              ///< and the nodes that it stands for.
  llvm::AllocaInst *tabled_from_, *tabled_to_;  ///< The positions that its table has.
};

}  // namespace indexjit::cpu
