// One emitter for each `Part`. Each returns the kernel's result.
#pragma once

#include <cstddef>

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// Whether the statement only copies, and from contiguous rows.
bool copies_from_rows(const Nest& nest);
/// Combines a point's value into the destination, which starts at `base` if that is given.
void write_point(Nest& nest, const Scope& point, Value* base = nullptr);
/// Combines a value into any place, if the point's condition holds.
void update_point(Nest& nest, const Scope& point, const Place& place, Number value);
/// The destination's elements from `column` on, in the row that starts at `row`.
Place place_in_row(Nest& nest, Value* row, Value* column, int lanes);
/// Writes all points of a position.
void write_row(Nest& nest, const Scope& position);
/// The same for each position of a span.
void write_rows(Nest& nest, const Span& span);
/// Makes what `write_row` has stored visible to other threads.
void finish_rows(Nest& nest);

/// What the direct part is for a statement that counts, and for one that compacts.
Value* emit_count(Nest& nest);
Value* emit_compact(Nest& nest);

/// Whether a plain condition chooses single elements, which lie in order, and is less work than
/// they are.
bool writes_masked_elements(const Nest& nest);
void write_masked_elements(Nest& nest, const Span& span);

/// Whether a plain condition chooses whole rows, which lie in order.
bool writes_masked_rows(const Nest& nest);
void write_masked_rows(Nest& nest, const Span& span);

/// Whether the condition reads a mask, and so may be false anywhere.
bool reads_mask(const Nest& nest);
/// Whether a mask, padding or missing labels leave out some of the rows that are scattered.
bool scatters_masked_rows(const Nest& nest);
/// Covers those that it chooses, and fetches no others.
void for_each_masked_row(Nest& nest, const Span& span, bool fetch_destination, Body body);

/// For a program that `reduces_row`: stores each position's total.
void reduce_rows(Nest& nest, const Span& span);

/// The nodes that any offset needs.
std::vector<bool> lookup_nodes(const BasicStatement<Argument>& statement);
/// The nodes that the value needs once all offsets are known.
std::vector<bool> value_nodes(const BasicStatement<Argument>& statement);

/// Whether each index that varies along the innermost axis rises by one, so that vectors can
/// follow.
bool follows_ramps(const Nest& nest);
/// Writes or checks a span of that axis. `otherwise` must, if an index isn't plainly in bounds.
void write_ramps(Nest& nest, const Span& span, Block otherwise);

/// Whether the statement computes with a few elements around each index, as interpolation does.
bool reads_neighbours(const Nest& nest);
void write_from_neighbours(Nest& nest, const Span& span);

/// Whether the statement is one that `write_in_stages` can run, and runs faster.
bool gains_from_stages(Nest& nest);
void write_in_stages(Nest& nest, const Span& span);

/// Whether vectors can work out where a program's twins go, and their values.
bool lists_twins(const Nest& nest);
/// Covers the points of such a program's piece, in order.
void for_each_listed_twin(Nest& nest, bool fetch_destination, Body body);

/// For a program that runs passes `abreast`: writes as many whole groups of them as the piece
/// begins with, and returns the first position that is left.
Value* write_passes_abreast(Nest& nest);

/// Whether each pass along the second of two axes has indices of its own, which may be few.
bool may_have_short_passes(Nest& nest);
/// If they are few, writes the whole passes that the piece begins with, up to the first index that
/// isn't plainly in bounds. Returns the first position that is left.
Value* write_short_passes(Nest& nest);

/// Calls `run_rows` for blocks of the span and of the row's columns, in which the program's
/// crosswise accesses are contiguous along the row. If it has none, the span is one block.
void in_transposed_blocks(Nest& nest, const Span& span,
                          llvm::function_ref<void(const Span&)> run_rows);

/// Whether the program's tiles are short, and its statement too.
bool unrolls_tiles(const Nest& nest);
/// As `Nest::for_each_point`, for such a program.
void for_each_tiled_point(Nest& nest, const Span& span, bool fetch_destination, Body body);

/// Whether vectors of positions can work these nodes out, with no gather and no division.
bool suits_vectors(const Nest& nest, const std::vector<bool>& nodes);
/// Writes the key of each of the span's positions to the list, or `kNoKey` if it is skipped.
void list_keys(Nest& nest, const Span& span, Value* list);

Value* emit_direct(Nest& nest);
Value* emit_keys(Nest& nest);
Value* emit_bounds(Nest& nest);
Value* emit_owned(Nest& nest);
Value* emit_held(Nest& nest);
Value* emit_listed(Nest& nest);
Value* emit_deal(Nest& nest);
Value* emit_apply(Nest& nest);
Value* emit_issue(Nest& nest);
Value* emit_redeem(Nest& nest);
Value* emit_grouped(Nest& nest);
Value* emit_carried(Nest& nest);

/// A point's value, in the type of its accumulators.
Number widened_value(Nest& nest, const Scope& point);
/// Combines a point's value into the accumulators at `pointer`, `step` apart.
void accumulate(Nest& nest, const Scope& point, Value* pointer, int step = 1);

/// If the `SumPiece` asks for that, calls `body` only for the points that may change a total, for
/// as long as those are few. Returns the first position that is left, or null if the statement
/// never has a sieve.
Value* sieve(Nest& nest, Body body);

/// Has the driver find or log a key in a `HotPiece`. The kernel returns if the log is full.
Value* ask_for_totals(Frame& frame, Value* key);

/// Combines a vector's lanes, in halves.
Value* reduce_lanes(Builder& b, Combine how, DType dtype, Value* vector);

Value* emit_private(Nest& nest);
Value* emit_dominant(Nest& nest);
Value* emit_hot(Nest& nest);
Value* emit_runs(Nest& nest);
Value* emit_segments(Nest& nest);
Value* emit_merge(Nest& nest);
Value* emit_widen(Nest& nest);
Value* emit_narrow(Nest& nest);
Value* emit_round(Nest& nest);

/// In the order of `Part`.
inline constexpr std::array<Value* (*)(Nest&), kParts> kEmitters{
    emit_direct, emit_keys,  emit_bounds,   emit_owned,   emit_held,    emit_listed,  emit_deal,
    emit_apply,  emit_issue, emit_redeem,   emit_grouped, emit_carried, emit_private, emit_dominant,
    emit_hot,    emit_runs,  emit_segments, emit_merge,   emit_widen,   emit_narrow,  emit_round};

}  // namespace indexjit::cpu
