#include "runtime/cpu/interpreter.h"

#include "runtime/cpu/evaluator.h"

namespace indexjit {
namespace {

using cpu::kFailed;
using cpu::Part;
using cpu::Piece;

void write(const Evaluator& point, char* address) {
  const auto& s = point.statement;
  const DType dtype = s.destination.dtype;
  Element value = point.element(s.value);
  if (s.reduces()) value = combine(s.combine, native(dtype), load_element(address, dtype), value);
  store_element(address, dtype, value);
}

/// A check that is given `keys` only writes there the index at its first position.
std::int64_t report_index(Evaluator& point, const Piece& piece) {
  point.move_to(piece.begin);
  point.evaluate(0);
  *piece.keys = static_cast<std::int64_t>(point.element(point.statement.nodes.back().a).low);
  return 0;
}

std::int64_t direct(Evaluator& point, Piece& piece) {
  const auto& s = point.statement;
  if (s.combine == Combine::Check && piece.keys != nullptr) return report_index(point, piece);
  if (point.program.reduces_row) return interpret_row_totals(point, piece);
  const auto* rows = s.compacts ? reinterpret_cast<const cpu::CompactPiece*>(&piece) : nullptr;
  std::int64_t kept = s.compacts ? rows->first_row : 0;
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    bool any = false;
    for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
      if (!point.evaluate(column)) return kFailed;
      if (!point.enabled() || (s.compacts && kept == rows->end_row)) continue;
      any = true;
      if (s.writes()) write(point, point.destination() + kept * point.number(s.compact_stride));
    }
    if (any) ++kept;
  }
  return kept;
}

std::int64_t keys(Evaluator& point, Piece& piece) {
  std::vector<bool> wanted = destination_nodes(point.statement);
  // What varies along the row is left to the part that writes. Such a lookup stays 0 here.
  if (point.program.has_row && !point.program.has_twins()) {
    const std::vector<AxisSet> axes = dependencies(point.statement.nodes);
    for (std::size_t id = 0; id < wanted.size(); ++id)
      wanted[id] = wanted[id] && (axes[id] & axis_bit(point.program.row_axis())) == 0;
  }
  const bool skips = point.skips_whole_rows();
  for (std::int64_t position = piece.begin; position < piece.end; ++position) {
    point.move_to(position);
    if (!point.evaluate(0, &wanted)) return kFailed;
    piece.keys[position - piece.begin] =
        skips && !point.enabled() ? cpu::kNoKey : point.destination_offset();
  }
  return 0;
}

bool reduce_group(Evaluator& point, std::span<const std::int64_t> positions, std::int64_t column) {
  const auto& s = point.statement;
  const DType dtype = s.destination.dtype;
  char* address = nullptr;
  Element total;
  for (const std::int64_t position : positions) {
    point.move_to(position);
    if (!point.evaluate(column)) return false;
    if (!point.enabled()) continue;
    if (address == nullptr) {
      address = point.destination();
      total = cast(load_element(address, dtype), dtype, f32);
    }
    total = combine(s.combine, f32, total, cast(point.element(s.value), dtype, f32));
  }
  if (address != nullptr) store_element(address, dtype, cast(total, f32, dtype));
  return true;
}

std::int64_t grouped(Evaluator& point, Piece& piece) {
  for (std::int64_t first = piece.begin, last = first; first < piece.end; first = last) {
    while (last < piece.end && piece.keys[last] == piece.keys[first]) ++last;
    for (std::int64_t column = piece.first_column; column < point.end_of_row(piece); ++column) {
      if (!reduce_group(point, std::span(piece.positions + first, last - first), column))
        return kFailed;
    }
  }
  return 0;
}

template <auto kPart>
std::int64_t as_kernel(const cpu::Job* job, char* const* arrays, Piece* piece) {
  const auto& own = *static_cast<const CpuJob*>(job);
  try {
    Evaluator point(own.program, own.arguments, arrays);
    return kPart(point, *piece);
  } catch (const std::bad_alloc&) {  // Before this piece has written anything.
    own.lacked_memory = true;
    return kFailed;
  }
}

}  // namespace

cpu::Kernel interpreter_for(Part part) {
  switch (part) {
    case Part::Direct: return as_kernel<direct>;
    case Part::Keys: return as_kernel<keys>;
    case Part::Grouped: return as_kernel<grouped>;
    case Part::Private: return as_kernel<interpret_private>;
    case Part::Dominant: return as_kernel<interpret_dominant>;
    case Part::Hot: return as_kernel<interpret_hot>;
    case Part::Runs: return as_kernel<interpret_runs>;
    case Part::Segments: return as_kernel<interpret_segments>;
    case Part::Merge: return as_kernel<interpret_merge>;
    case Part::Round: return as_kernel<interpret_round>;
    default: return nullptr;
  }
}

}  // namespace indexjit
