// The loops that every part is made of: over a piece's positions, along an axis, and over a row.
#pragma once

#include <optional>

#include "compiler/llvm/prefetch.h"

namespace indexjit::cpu {

using Body = llvm::function_ref<void(const Scope&)>;
/// A body for the position at `place` in its group. It may jump to `otherwise` until it has
/// changed something.
using Hopeful = llvm::function_ref<void(const Scope&, int place, llvm::BasicBlock* otherwise)>;

/// Positions [first, last) of the position axis, with the axes before it bound.
struct Span {
  const Scope& outer;
  Value* first;
  Value* last;
  Value* origin;           ///< The number of the position at coordinate 0.
  Value* local = nullptr;  ///< If given and true, its lookups need no prefetching.
  /// If given, later spans of the same kernel call cover the positions from `last` up to this one.
  Value* room = nullptr;
  /// The body takes vectors of positions too, even where they have lookups of their own.
  bool takes_vectors = false;
  /// If given, a body that overshoots should cover this many positions at least, as most spans then
  /// do.
  Value* reach = nullptr;
};

class Nest {
 public:
  Nest(Builder& builder, const Program& program);

  Frame frame;
  Builder& b;
  const Program& program;
  const BasicStatement<Argument>& statement;
  const std::vector<bool> key_nodes;  ///< Those that decide where a point is written, and whether.
  /// Set while rows keep to some of their columns, as in a transposed block. Any crosswise accesses
  /// are then contiguous too.
  std::optional<Band> block;

  /// If set, the piece's positions before this one are done.
  Value* first_position = nullptr;

  /// So many nodes are left to a loop of their own, and don't lengthen the others.
  int hidden_nodes = 0;
  bool lists_segments = false;  ///< Its spans load the program's `numbered` node from a list.

  /// For a maximum that knows whether its totals may hold a -0, as the word `met` tells at first.
  void watch_for_minus_zero(Value* met);
  /// Keeps that knowledge up to date, if there is any.
  void look_for_minus_zero(Value* floats);
  /// The word by now, or 0 without that knowledge.
  Value* met_minus_zero();

  /// The columns that rows are to cover.
  Band band() { return block ? *block : frame.band(); }
  Value* has_traffic(Traffic traffic);

  /// Covers the piece's positions, in order, with a span for each pass along the position axis.
  void for_each_stretch(const Scope& root, llvm::function_ref<void(const Span&)> body);
  /// The same, but if the program walks segments, no span crosses from one to the next.
  void for_each_span(const Scope& root, llvm::function_ref<void(const Span&)> body);
  /// Cuts a stretch into such spans.
  void by_segment(const Span& whole, llvm::function_ref<void(const Span&)> body);
  /// The scope of the position with this number.
  Scope at_position(Value* number);
  /// The same from `root`, with the position axis left unbound; and the coordinate on that axis.
  std::pair<Scope, Value*> locate(Scope root, Value* number);

  /// Covers [first, last) with vectors of each width in turn, as far as the last width reaches.
  void sweep(Value* first, Value* last, llvm::ArrayRef<int> widths,
             llvm::function_ref<void(Value* at, int lanes)> body);
  /// Cuts `lanes` into vectors of at most `most`, each a power of two or within one register. LLVM
  /// takes any other apart, lane by lane, wherever it passes from one basic block to another.
  void in_registers(int lanes, int most, llvm::function_ref<void(int first, int lanes)> body) const;
  /// Covers the row in vectors, of which the last may have only some lanes `active`. Without a
  /// row, calls `body(null, 1, null)` once. A chunk is `at_once` vectors, as far as the row has
  /// them. With several, an unrolled row is one chunk.
  void for_each_row_chunk(llvm::function_ref<void(Value* at, int lanes, Value* active)> body,
                          int at_once = 1);
  /// If the row is a few indices that are the same for each position, looks them up here, once.
  void hoist_columns();
  /// Covers the points of a position. With `row`, the address of its first column in the
  /// destination, the vectors of a long row start where they are aligned there.
  void for_each_in_row(const Scope& position, Body body, Value* row = nullptr);
  /// Covers a span's positions one at a time, prefetching for later ones.
  void for_each_position(const Span& span, bool fetch_destination, Body body);
  /// Covers the positions of a span that are written, for parts that now and then call the driver.
  /// `fast` gets groups of them, which start at multiples of `group`. `slow` gets the rest, and
  /// makes the calls, so that no call takes registers from the inner loop.
  void for_each_hopefully(const Span& span, int group, Prefetcher& prefetcher, Hopeful fast,
                          Body slow);
  /// Whether there is no row, and the position axis is baked in and short enough to unroll.
  [[nodiscard]] bool has_short_passes() const;
  /// Covers the coordinates of a span of such an axis.
  void in_short_pass(const Span& span, llvm::function_ref<void(Value* at)> body);
  /// Covers a span's points, in vectors where points can't meet.
  void for_each_point(const Span& span, bool fetch_destination, Body body);

  /// Whether a point may be worked out and written for the wrong segment, as long as it is written
  /// again for the right one.
  [[nodiscard]] bool may_overshoot() const;
  /// Whether `for_each_point` does so past the span's end. Short segments then take no branch that
  /// depends on their lengths, which no CPU could predict.
  [[nodiscard]] bool overshoots(const Span& span) const;

  /// The vector width that suits the innermost axis; 1 where plain loads beat gathers.
  [[nodiscard]] int natural_lanes() const;

  /// How often a scalar body is worth repeating in its loop.
  [[nodiscard]] int unroll() const;

  /// Whether a lean loop gains from looking at several values before it writes any.
  [[nodiscard]] bool tests_values_together() const;
  /// Emits `body(true)` for a vector of such values that `are_ordinary`, and `body(false)` for any.
  void by_ordinariness(Value* values, llvm::function_ref<void(bool ordinary)> body);

 private:
  /// Short scalar bodies are repeated this often, to share the loop's own instructions.
  static constexpr int kUnroll = 4;

  /// Covers as much of a span as it has room to overshoot, and returns the first position left.
  Value* overshoot(const Span& span, Prefetcher& prefetcher, Body body);
  /// The coordinate of a loop along this axis, as its body is to use it.
  Value* for_addressing(int axis, Value* coordinate);
  // Both cover a span of the prefetcher's axis, one point at a time.
  void general_loop(const Span& span, Prefetcher& prefetcher, Body body);
  void scalar_loop(const Span& span, Prefetcher& prefetcher, Body body);
  /// How many points a lean loop along this axis checks before it writes them. Divides `unroll()`.
  [[nodiscard]] int batch_size(int axis) const;
  void chunks_of(Band columns, llvm::function_ref<void(Value*, int, Value*)> body, int at_once);
  /// Calls `body` for the columns before the row's first aligned vector, if any, and for the rest.
  void from_aligned_column(Value* row, llvm::function_ref<void(Band)> body);
  void for_each_hoisted_column(const Scope& position, Body body);
  /// Covers a batch of points in order.
  void for_each_of(std::span<Scope> points, Body body);

  /// For each column, the nodes that `hoist_columns` has worked out.
  std::vector<std::vector<std::pair<int, Cell>>> columns_;
  llvm::AllocaInst* watched_ = nullptr;  ///< As `are_ordinary` takes it.
};

}  // namespace indexjit::cpu
