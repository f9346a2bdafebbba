#include "compiler/passes/tickets.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace indexjit {

template <class N>
Ticket ticket_of(const BasicStatement<N>& s, bool wide) {
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  const std::vector<bool> voids = voidable(s.nodes);
  const int row = s.rank() - 1;
  const DType number = wide ? i64 : u32;
  Ticket ticket{.rest = std::vector<bool>(s.nodes.size())};
  int used = cpu::kEntryKeyBytes;
  const auto take = [&](int bytes) { return std::exchange(used, used + bytes); };

  std::vector<bool> needed(s.nodes.size());
  needed[s.value] = true;
  AxisSet coordinates = 0;
  for (int id = s.value; id >= 0; --id) {
    if (!needed[id]) continue;
    const auto& node = s.nodes[id];
    if (axes[id] != 0 && (axes[id] & axis_bit(row)) == 0) {
      const DType dtype = node.op == Op::Lookup ? number : native(node.dtype);
      ticket.nodes.push_back({id, dtype, take(dtype.size)});
      continue;
    }
    ticket.rest[id] = true;
    node.for_each_input([&](int input) { needed[input] = true; });
    for (const auto& term : node.form.axes) coordinates |= axis_bit(term.id);
  }
  for (int axis = 0; axis < row; ++axis) {
    if ((coordinates & axis_bit(axis)) != 0)
      ticket.coordinates.push_back({axis, number, take(number.size)});
  }
  for (Ticket::Field& field : ticket.nodes) {
    if (voids[field.id]) field.valid_at = take(1);
  }
  ticket.bytes = cpu::entry_bytes(used - cpu::kEntryKeyBytes);
  return ticket;
}

template Ticket ticket_of(const Statement&, bool);
template Ticket ticket_of(const BasicStatement<Argument>&, bool);

bool needs_wide_tickets(const Statement& s) {
  const auto fits = [](const Int& bound) { return bound.value_or(INT64_MAX) <= UINT32_MAX; };
  return !std::ranges::all_of(s.extents, fits) ||
         !std::ranges::all_of(s.nodes, [&](const Node& node) { return fits(node.bound); });
}

}  // namespace indexjit
