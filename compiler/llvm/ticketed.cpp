// The parts that deal positions' tickets to buckets, and that write the rows of a bucket's tickets.
#include "compiler/llvm/buckets.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

Place place_of(Builder& b, Value* entry, int at, DType dtype) {
  return {b.at(entry, b.word(at)), 1, dtype};
}

/// The position that a ticket was issued for, as far as its value goes.
Scope position_of(Nest& nest, const Ticket& ticket, Value* entry) {
  Builder& b = nest.b;
  const auto read = [&](const Ticket::Field& field, DType dtype) {
    return cast(b, load(b, place_of(b, entry, field.at, field.dtype)), field.dtype, dtype);
  };
  Scope scope = Scope(nest.frame).only(ticket.rest);
  for (const Ticket::Field& field : ticket.nodes) {
    Cell cell{read(field, nest.statement.nodes[field.id].dtype)};
    if (field.valid_at >= 0)
      cell.valid = b.CreateIsNotNull(load(b, place_of(b, entry, field.valid_at, u8)).real);
    scope = scope.given(field.id, cell);
  }
  for (int axis = 0; axis <= nest.program.position_axis(); ++axis) {
    const auto field = std::ranges::find(ticket.coordinates, axis, &Ticket::Field::id);
    const bool carried = field != ticket.coordinates.end();
    scope = scope.bind(axis, carried ? read(*field, i64).real : b.word(0));
  }
  return scope;
}

}  // namespace

Value* emit_issue(Nest& nest) {
  Builder& b = nest.b;
  const Ticket ticket = ticket_of(nest.statement, nest.program.tickets);
  Prefetcher prefetcher(nest.frame, false, nest.program.position_axis());
  prefetcher.leave_out(ticket.rest);
  deal_entries(
      nest, ticket.bytes, prefetcher, [&](const Scope& position, Value* entry, Value* key) {
        b.CreateStore(key, entry);
        const auto write = [&](const Ticket::Field& field, Number number, DType dtype) {
          store(b, place_of(b, entry, field.at, field.dtype), cast(b, number, dtype, field.dtype));
        };
        for (const Ticket::Field& field : ticket.coordinates)
          write(field, {position.coordinate(field.id)}, i64);
        for (const Ticket::Field& field : ticket.nodes) {
          const Cell& cell = position.cell(field.id);
          write(field, cell.number, nest.statement.nodes[field.id].dtype);
          if (field.valid_at < 0) continue;
          store(b, place_of(b, entry, field.valid_at, u8),
                {b.CreateZExt(b.both(cell.valid, b.getTrue()), b.getInt8Ty())});
        }
      });
  return b.word(0);
}

Value* emit_redeem(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const Ticket ticket = ticket_of(nest.statement, nest.program.tickets);
  const int axis = nest.program.row_axis();
  Page page(frame, ticket.bytes);
  Prefetcher prefetcher(frame, true, nest.program.position_axis());
  const auto write = [&](Scope position, Value* row, const Scope& later, Value* later_row) {
    prefetcher.rows_of(later, ticket.rest, later_row);
    position.later_rows = prefetcher.take_later_rows();
    nest.for_each_in_row(
        position,
        [&](const Scope& point) {
          const Place place = place_in_row(nest, row, point.coordinate(axis), point.lanes());
          update(b, nest.statement.combine, place, point.value(), point.enabled());
        },
        row);
  };
  Value* ahead = prefetcher.lookahead();
  if (nest.program.stacks_rows)
    ahead = b.CreateAdd(b.CreateUDiv(ahead, frame.extent(axis - 1)), b.word(1));

  b.loop(b.word(0), page.count, 1, [&](Value* index) {
    page.prefetch_following(index, 1);
    Value* entry = page.entry(index);
    Value* later_entry = page.later(index, 1, ahead);
    const Scope position = position_of(nest, ticket, entry);
    const Scope later = position_of(nest, ticket, later_entry);
    Value* row = page.row(entry);
    Value* later_row = page.row(later_entry);
    if (!nest.program.stacks_rows) return write(position, row, later, later_row);
    b.loop(b.word(0), frame.extent(axis - 1), 1, [&](Value* at) {
      Value* bytes =
          b.CreateMul(at, frame.number(nest.statement.destination.form.coefficient(axis - 1)));
      write(position.bind(axis - 1, at), b.at(row, bytes), later.bind(axis - 1, at),
            b.at(later_row, bytes));
    });
  });
  return b.word(0);
}

}  // namespace indexjit::cpu
