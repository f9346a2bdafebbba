// Serialises programs, for use as keys of the kernel cache.
#include "compiler/passes/program.h"

namespace indexjit {
namespace {

class Writer {
 public:
  Writer() { bytes_.reserve(256); }

  template <class... Fields>
  void operator()(const Fields&... fields) {
    (write(fields), ...);
  }

  std::string take() { return std::move(bytes_); }

 private:
  /// Seven bits to a byte, with the sign in the lowest bit.
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void write(T field) {
    const auto number = static_cast<std::int64_t>(field);
    auto rest = static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63);
    for (; rest >= 0x80; rest >>= 7) bytes_.push_back(static_cast<char>(rest | 0x80));
    bytes_.push_back(static_cast<char>(rest));
  }

  template <class T>
  void write(const std::vector<T>& items) {
    write(items.size());
    for (const T& item : items) write(item);
  }

  void write(const Argument& argument) { (*this)(argument.index, argument.value); }
  void write(DType dtype) { (*this)(dtype.kind, dtype.swapped, dtype.size); }
  void write(const BasicTerm<Argument>& term) { (*this)(term.id, term.coefficient); }
  void write(const Address& form) { (*this)(form.constant, form.axes, form.lookups); }
  void write(const Fetch& fetch) {
    (*this)(fetch.type, fetch.low, fetch.step, fetch.most_step, fetch.by_segment, fetch.rises);
  }
  void write(const Instruction& n) {
    (*this)(n.op, n.dtype, n.a, n.b, n.c, n.operand, n.form, n.bound, n.bits[0], n.bits[1], n.mode,
            n.wrap_negative, n.proven);
  }

  std::string bytes_;
};

}  // namespace

std::string signature(const Program& program) {
  const auto& s = program.statement;
  Writer write;
  write(s.extents, s.nodes, s.combine, s.destination.operand, s.destination.dtype,
        s.destination.form, s.value, s.condition, s.compacts, s.mask_rank, s.compact_stride,
        s.listing, s.start, s.finish, s.empty_bits, s.rounded, s.twins, s.head, program.walked,
        program.summing, program.has_row, program.reduces_row, program.banded, program.banded_lists,
        program.tiled, program.short_tile, program.rewritable, program.tickets.wide,
        program.tickets.stacked, program.stacks_rows, program.fetches, program.ahead.elements,
        program.ahead.narrow_rows, program.ahead.row_bytes, program.ahead.stream_bytes,
        program.ahead.style, program.runs_on, program.short_axes, program.abreast,
        program.copy_route.is_long, program.copy_route.by_stack, program.spreads, program.stretches,
        program.numbered, program.short_rows, program.uneven_segments);
  return write.take();
}

}  // namespace indexjit
