#include "compiler/llvm/columns.h"

#include "compiler/llvm/parts.h"
#include "compiler/llvm/totals.h"

namespace indexjit::cpu {
namespace {

constexpr int kVectorsAtOnce = 4;
constexpr int kFewLines = 2;
/// Half of the fewest that a target has, which leaves the others to the terms. More are worth
/// taking where that spares a second pass, and with AVX-512.
constexpr int kRegistersForTotals = 8, kRegistersForOnePass = 13, kRegistersForWideTotals = 20;

using Chunk = llvm::function_ref<void(Value* first, int lanes, Value* active)>;

int registers_for(const Nest& nest, std::int64_t lanes) {
  return static_cast<int>((lanes * total_size(nest) - 1) / nest.b.features.vector_bytes) + 1;
}

int head_width(const Nest& nest) {
  const auto& nodes = nest.statement.nodes;
  return static_cast<int>(nodes[nodes[nest.statement.head].b].bits[0].value);
}

/// Covers the row with as many whole heads at a time as there are registers for.
void for_each_few_heads(Nest& nest, Chunk chunk) {
  Builder& b = nest.b;
  const int width = head_width(nest);
  llvm::AllocaInst* next = b.variable(b.word(0));
  Value* end = nest.frame.extent(nest.program.row_axis());
  for (int heads = std::max(kRegistersForTotals / registers_for(nest, width), 1); heads > 0;
       heads /= 2) {
    Value* lanes = b.word(std::int64_t{heads} * width);
    b.while_loop([&] { return b.CreateICmpSLE(b.CreateAdd(b.get(next), lanes), end); },
                 [&] {
                   chunk(b.get(next), heads * width, nullptr);
                   b.increase(next, lanes);
                 });
  }
}

/// How many passes the registers take to cover a wide row that is baked in; 0 for any other row.
int baked_passes(const Nest& nest) {
  const Argument& width = nest.statement.extents.back();
  if (!nest.program.banded || nest.program.banded_lists || !width.baked() ||
      nest.statement.head >= 0 || nest.natural_lanes() == 1)
    return 0;
  const int needed = registers_for(nest, width.value);
  if (nest.b.features.avx512) return (needed - 1) / kRegistersForWideTotals + 1;
  const bool fits = needed <= kRegistersForOnePass && !row_of(nest.statement.combine).compares;
  return fits ? 1 : (needed - 1) / kRegistersForTotals + 1;
}

/// Covers such a row in passes of about equal numbers of whole cache lines.
void in_passes(Nest& nest, int passes, Chunk chunk) {
  Builder& b = nest.b;
  const auto width = static_cast<int>(nest.statement.extents.back().value);
  const int line = static_cast<int>(kCacheLine) / total_size(nest);
  const int each = ((width - 1) / (passes * line) + 1) * line;
  const int whole = width / each * each;
  if (whole > 0)
    b.loop(b.word(0), b.word(whole), each, [&](Value* column) { chunk(column, each, nullptr); });
  if (whole < width) chunk(b.word(whole), width - whole, nullptr);
}

/// Totals that are wider than the destination's elements lie in a log, whose rows are dense.
Place place_of_totals(Nest& nest, Value* row, Value* column, int lanes) {
  const DType dtype = nest.statement.destination.dtype;
  if (!is_half(dtype)) return place_in_row(nest, row, column, lanes);
  Builder& b = nest.b;
  return {b.at(row, b.CreateMul(column, b.word(total_size(nest)))), lanes, accumulator(dtype)};
}

/// The totals of `lanes` columns from `column` on.
std::vector<Columns> columns_from(Nest& nest, Value* row, Value* column, int lanes, Value* active) {
  Builder& b = nest.b;
  // All of a vector's terms are worked out before any is added, and they need registers too.
  const int most = kVectorsAtOnce * std::min(b.features.vector_bytes / total_size(nest),
                                             std::max(nest.natural_lanes(), kRunLanes));
  const bool has_heads = nest.statement.head >= 0;
  const int width = has_heads ? head_width(nest) : lanes;
  std::vector<Columns> parts;
  for (int first = 0; first < lanes; first += width) {
    Value* head = has_heads
                      ? b.CreateAdd(b.CreateUDiv(column, b.word(width)), b.word(first / width))
                      : nullptr;
    nest.in_registers(width, active != nullptr ? width : most, [&](int done, int count) {
      Value* at = b.CreateNSWAdd(column, b.word(first + done));
      parts.push_back({at, head, place_of_totals(nest, row, at, count),
                       b.variable(Totals(nest).nothing(count))});
    });
  }
  return parts;
}

}  // namespace

int total_size(const Nest& nest) {
  return static_cast<int>(accumulator(nest.statement.destination.dtype).size);
}

bool holds_whole_row(const Nest& nest) { return !nest.program.banded || baked_passes(nest) == 1; }

Value* for_each_few_lines(Nest& nest, Value* row, llvm::function_ref<void(const Pass&)> body) {
  Builder& b = nest.b;
  const int lanes = kFewLines * static_cast<int>(kCacheLine) / total_size(nest);
  const auto [first, last] = nest.band();
  Value* end = b.CreateAdd(first, b.CreateAnd(b.CreateSub(last, first), -lanes));
  b.loop(first, end, lanes, [&](Value* column) {
    body({columns_from(nest, row, column, lanes, nullptr), column, lanes, nullptr, true});
  });
  return end;
}

void for_each_pass(Nest& nest, Value* row, llvm::function_ref<void(const Pass&)> body) {
  const auto chunk = [&](Value* first, int lanes, Value* active) {
    body({columns_from(nest, row, first, lanes, active), first, lanes, active});
  };
  if (nest.statement.head >= 0) return for_each_few_heads(nest, chunk);
  if (const int passes = baked_passes(nest); passes > 0) return in_passes(nest, passes, chunk);
  const Features& features = nest.b.features;
  const bool has_spare_registers = features.avx512 && total_size(nest) == 4;
  nest.for_each_row_chunk(chunk, has_spare_registers ? 8 : features.vector_bytes >= 32 ? 4 : 2);
}

}  // namespace indexjit::cpu
