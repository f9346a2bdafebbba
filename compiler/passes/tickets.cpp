#include "compiler/passes/tickets.h"

#include <algorithm>
#include <utility>

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace indexjit {
namespace {

constexpr std::int64_t kMaxTicketBytes = 64;
/// The rows of a larger stack are so long, or so many, that their own tickets cost little.
constexpr std::int64_t kMaxStackBytes = 4096;

/// The axes that one ticket covers.
template <class N>
AxisSet own_axes(const BasicStatement<N>& s, TicketKind kind) {
  return axis_bit(s.rank() - 1) | (kind.stacked ? axis_bit(s.rank() - 2) : 0);
}

/// Whether an index, or the truth of the condition, can change along the axis.
bool decides_along(const Statement& s, const std::vector<AxisSet>& axes, int axis) {
  for (int id = 0; id < std::ssize(axes); ++id) {
    const Node& node = s.nodes[id];
    if ((axes[id] & axis_bit(axis)) != 0 &&
        (node.op == Op::Lookup || node.op == Op::Segment || node.can_fail() || id == s.condition))
      return true;
  }
  return false;
}

}  // namespace

template <class N>
Ticket ticket_of(const BasicStatement<N>& s, TicketKind kind) {
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  const std::vector<bool> voids = voidable(s.nodes);
  const AxisSet own = own_axes(s, kind);
  const DType number = kind.wide ? i64 : u32;
  Ticket ticket{.rest = std::vector<bool>(s.nodes.size())};
  int used = cpu::kEntryKeyBytes;
  const auto take = [&](int bytes) { return std::exchange(used, used + bytes); };

  std::vector<bool> needed(s.nodes.size());
  needed[s.value] = true;
  AxisSet coordinates = 0;
  for (int id = s.value; id >= 0; --id) {
    if (!needed[id]) continue;
    const auto& node = s.nodes[id];
    if (axes[id] != 0 && (axes[id] & own) == 0) {
      const DType dtype = node.op == Op::Lookup ? number : native(node.dtype);
      ticket.nodes.push_back({id, dtype, take(dtype.size)});
      continue;
    }
    ticket.rest[id] = true;
    node.for_each_input([&](int input) { needed[input] = true; });
    for (const auto& term : node.form.axes) coordinates |= axis_bit(term.id);
  }
  for (int axis = 0; axis < s.rank(); ++axis) {
    if ((coordinates & ~own & axis_bit(axis)) != 0)
      ticket.coordinates.push_back({axis, number, take(number.size)});
  }
  for (Ticket::Field& field : ticket.nodes) {
    if (voids[field.id]) field.valid_at = take(1);
  }
  ticket.bytes = cpu::entry_bytes(used - cpu::kEntryKeyBytes);
  return ticket;
}

template Ticket ticket_of(const Statement&, TicketKind);
template Ticket ticket_of(const BasicStatement<Argument>&, TicketKind);

std::optional<TicketPlan> plan_tickets(const Statement& s) {
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  const int row = s.rank() - 1;
  if (is_long(s) || decides_along(s, axes, row)) return {};
  const auto fits = [](const Int& bound) { return bound.value_or(INT64_MAX) <= UINT32_MAX; };
  const Int row_bytes = s.extents[row] * s.destination.dtype.size;
  const TicketKind kind{
      .wide = !std::ranges::all_of(s.extents, fits) ||
              !std::ranges::all_of(s.nodes, fits, &Node::bound),
      .stacked = row >= 2 && s.destination.form.coefficient(row - 1) == row_bytes &&
                 (s.extents[row - 1] * row_bytes).value_or(INT64_MAX) <= kMaxStackBytes &&
                 !decides_along(s, axes, row - 1)};
  const Int rows = kind.stacked ? s.extents[row - 1] : 1;
  const std::int64_t bytes = (rows * row_bytes).value_or(INT64_MAX);
  if (bytes < kMinTicketedBytes) return {};
  const Ticket ticket = ticket_of(s, kind);
  if (ticket.bytes > std::min(bytes / 2, kMaxTicketBytes)) return {};

  bool walks = false;
  for (std::size_t id = 0; id < axes.size(); ++id) {
    const Node& node = s.nodes[id];
    walks = walks || (ticket.rest[id] && node.op == Op::Load && node.form.lookups.empty() &&
                      (axes[id] & axis_bit(row)) != 0 && (axes[id] & ~own_axes(s, kind)) != 0);
  }
  return TicketPlan{kind, ticket.bytes, rows, walks};
}

}  // namespace indexjit
