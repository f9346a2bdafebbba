// Writes one position's row, and copies rows by whole cache lines.
#include <algorithm>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr std::int64_t kLine = 64;
constexpr std::int64_t kPage = 4096;

bool runs_along_row(const Nest& nest, const Address& form, DType dtype) {
  const int row = nest.program.row_axis();
  return form.coefficient(row).is(dtype.size) &&
         std::ranges::none_of(form.lookups, [&](const auto& term) {
           return (nest.frame.axes[term.id] & axis_bit(row)) != 0;
         });
}

/// Whether each row is a plain copy of neighbouring bytes, too long to unroll or of any length.
bool copies_rows(const Nest& nest) {
  const auto& s = nest.statement;
  return copies_from_rows(nest) && runs_along_row(nest, s.destination.form, s.destination.dtype) &&
         (!s.extents.back().baked() || s.extents.back().value > kMaxUnrolledRow);
}

/// A copy of `bytes` bytes, a positive multiple of `item`, between rows that don't overlap.
struct Copy {
  Builder& b;
  Value *to, *from, *bytes;
  std::int64_t item;
  const std::vector<LaterRow>& later_rows;

  [[nodiscard]] Value* words(Value* at, std::int64_t size) const {
    llvm::Type* type =
        size <= 8 ? b.getIntNTy(size * 8) : Builder::widened(b.getInt64Ty(), size / 8);
    return b.CreateAlignedLoad(type, b.at(from, at), llvm::Align(1));
  }

  void move(Value* at, std::int64_t size, std::int64_t alignment = 1) const {
    b.CreateAlignedStore(words(at, size), b.at(to, at), llvm::Align(alignment));
  }

  void prefetch(Value* at, bool with_destination = true) const {
    for (const LaterRow& row : later_rows) {
      if (with_destination || row.node >= 0) b.prefetch(b.at(row.start, at), row.keep);
    }
  }

  /// For at most twice `size` bytes: a move from each end, of the largest size that fits.
  void ends(std::int64_t size) const {
    const auto both = [&] {
      if (size == kLine) prefetch(b.word(kLine));
      move(b.word(0), size);
      move(b.CreateSub(bytes, b.word(size)), size);
    };
    if (size <= item) return both();
    b.either(b.CreateICmpSGE(bytes, b.word(size)), both, [&] { ends(size / 2); });
  }

  /// The bytes before the destination's next cache line; 0 if it starts one.
  [[nodiscard]] Value* head() const {
    return b.CreateAnd(b.CreateNeg(b.CreatePtrToInt(to, b.getInt64Ty())), kLine - 1);
  }

  /// A store that straddles two lines costs double, so only the first and the last may.
  void by_lines(bool prefetches) const {
    Value* last = b.CreateSub(bytes, b.word(kLine));
    move(b.word(0), kLine);
    Value* second = b.CreateAdd(b.CreateAnd(b.CreateSub(head(), b.word(1)), kLine - 1), b.word(1));
    b.loop(second, last, kLine, [&](Value* at) {
      if (prefetches) prefetch(at);
      move(at, kLine, kLine);
    });
    move(last, kLine);
  }

  /// The library copies long rows by `rep movsb`, which on Zen 3 takes twelve times as long if the
  /// destination is 1 to 31 bytes further into its page than the source.
  [[nodiscard]] Value* stalls_library() const {
    Value* lead =
        b.CreateSub(b.CreatePtrToInt(to, b.getInt64Ty()), b.CreatePtrToInt(from, b.getInt64Ty()));
    return b.CreateICmpULT(b.CreateAnd(b.CreateSub(lead, b.word(1)), kPage - 1), b.word(31));
  }

  void by_library(Value* first, Value* last) const {
    b.when(b.CreateICmpNE(first, last), [&] {
      b.CreateMemCpy(b.at(to, first), llvm::Align(1), b.at(from, first), llvm::Align(1),
                     b.CreateSub(last, first));
    });
  }

  void stream() const {
    Value* tail = b.CreateSub(bytes, b.CreateAnd(b.CreateSub(bytes, head()), kLine - 1));
    by_library(b.word(0), head());
    b.loop(head(), tail, kLine, [&](Value* at) {
      prefetch(at, false);
      cpu::stream(b, b.at(to, at), words(at, kLine));
    });
    by_library(tail, bytes);
  }
};

enum class Length : std::uint8_t {
  Short,   ///< Up to two cache lines.
  Medium,  ///< Longer, in a job so small that the hardware is as quick to find a row's inner lines.
  Long,    ///< Any other.
};

Value* copied_bytes(Nest& nest) {
  const auto [first, last] = nest.band();
  return nest.b.CreateMul(nest.b.CreateSub(last, first),
                          nest.b.word(nest.statement.destination.dtype.size));
}

/// Calls `body` in a branch for each length.
void by_length(Nest& nest, llvm::function_ref<void(Length)> body) {
  Builder& b = nest.b;
  Value* bytes = copied_bytes(nest);
  const auto longer = [&] {
    b.either(
        b.CreateAnd(b.CreateICmpSLT(bytes, b.word(kLongCopy)), nest.has_traffic(Traffic::Cached)),
        [&] { body(Length::Medium); }, [&] { body(Length::Long); });
  };
  b.either(b.CreateICmpSGT(bytes, b.word(2 * kLine)), longer, [&] { body(Length::Short); });
}

void copy_row(Nest& nest, const Scope& position, Length length) {
  Builder& b = nest.b;
  const Instruction& load = nest.statement.nodes[nest.statement.value];
  const std::int64_t item = load.dtype.size;
  Value* skipped = b.CreateMul(nest.band().first, b.word(item));
  std::vector<LaterRow> later_rows = position.later_rows;
  for (LaterRow& row : later_rows) row.start = b.at(row.start, skipped);
  Value* source = position.place(nest.frame.array(load.operand), load.form, load.dtype).pointer;
  const Copy copy{.b = b,
                  .to = b.at(position.destination_place().pointer, skipped),
                  .from = b.at(source, skipped),
                  .bytes = copied_bytes(nest),
                  .item = item,
                  .later_rows = later_rows};
  const auto in_line = [&] {
    copy.prefetch(b.word(0));
    copy.prefetch(b.CreateSub(copy.bytes, b.word(1)));
    length == Length::Short ? copy.ends(kLine) : copy.by_lines(length == Length::Long);
  };
  if (length != Length::Long) return in_line();
  const auto out_of_line = [&] {
    b.either(
        nest.has_traffic(Traffic::Streamed), [&] { copy.stream(); },
        [&] { copy.by_library(b.word(0), copy.bytes); });
  };
  b.either(b.CreateOr({b.CreateICmpSLT(copy.bytes, b.word(kLongCopy)),
                       nest.has_traffic(Traffic::Fetched),
                       b.CreateAnd(nest.has_traffic(Traffic::Cached), copy.stalls_library())}),
           in_line, out_of_line);
}

/// Whether single elements are scattered under a condition that the caller's data decides, as
/// masks, padding and missing labels do. Any other that reads a table, as an argmax's does, is
/// mostly false, and so predictable.
bool skips_at_random(const Nest& nest) {
  const auto& s = nest.statement;
  if (nest.program.has_row || s.condition < 0 || s.compacts || s.destination.form.lookups.empty())
    return false;
  for (std::size_t id = 0; id < s.nodes.size(); ++id) {
    const Instruction& node = s.nodes[id];
    if (nest.key_nodes[id] && (node.op == Op::Segment || !node.form.lookups.empty()))
      return reads_mask(nest);
  }
  return true;
}

}  // namespace

bool copies_from_rows(const Nest& nest) {
  const auto& s = nest.statement;
  const int row = nest.program.row_axis();
  if (row < 0 || s.combine != Combine::Set || s.condition >= 0) return false;
  const Instruction& value = s.nodes[s.value];
  const auto varying = std::ranges::count_if(
      nest.frame.axes, [&](AxisSet axes) { return (axes & axis_bit(row)) != 0; });
  return value.op == Op::Load && value.dtype == s.destination.dtype && varying == 1 &&
         runs_along_row(nest, value.form, value.dtype);
}

void update_point(Nest& nest, const Scope& point, const Place& place, Number value) {
  const Combine how = nest.statement.combine;
  if (place.lanes == 1 && !point.ordinary && skips_at_random(nest))
    return update_or_discard(nest.b, how, place, value, point.enabled());
  point.ordinary ? update_ordinary(nest.b, how, place, value.real, point.enabled())
                 : update(nest.b, how, place, value, point.enabled());
}

void write_point(Nest& nest, const Scope& point, Value* base) {
  update_point(nest, point, point.destination_place(base), point.value());
}

Place place_in_row(Nest& nest, Value* row, Value* column, int lanes) {
  const auto& to = nest.statement.destination;
  const int axis = nest.program.row_axis();
  if (axis < 0) return {row, 1, to.dtype};
  const std::vector<bool> no_nodes(nest.statement.nodes.size());
  const Address along_row{.axes = {{axis, to.form.coefficient(axis)}}};
  return Scope(nest.frame).only(no_nodes).bind(axis, column, lanes).place(row, along_row, to.dtype);
}

void write_row(Nest& nest, const Scope& position) {
  Builder& b = nest.b;
  const auto point_by_point = [&] {
    nest.for_each_in_row(
        position, [&](const Scope& point) { write_point(nest, point); },
        nest.program.has_row && nest.statement.reduces() ? position.destination_place().pointer
                                                         : nullptr);
  };
  if (nest.program.has_row && follows_ramps(nest))
    return write_ramps(nest, {position, nest.band().first, nest.band().last, nullptr},
                       point_by_point);
  if (!copies_rows(nest))
    return b.when(nest.program.has_row ? position.enabled() : nullptr, point_by_point);
  by_length(nest, [&](Length length) { copy_row(nest, position, length); });
}

void write_rows(Nest& nest, const Span& span) {
  if (!copies_rows(nest)) {
    return nest.for_each_position(span, true,
                                  [&](const Scope& position) { write_row(nest, position); });
  }
  // A loop for each length, or the calls that long rows make would take short ones' registers.
  by_length(nest, [&](Length length) {
    nest.for_each_position(span, true,
                           [&](const Scope& position) { copy_row(nest, position, length); });
  });
}

void finish_rows(Nest& nest) {
  if (!copies_rows(nest)) return;
  Builder& b = nest.b;
  b.when(b.CreateAnd(nest.has_traffic(Traffic::Streamed),
                     b.CreateICmpSGE(copied_bytes(nest), b.word(kLongCopy))),
         [&] { finish_streaming(b); });
}

}  // namespace indexjit::cpu
