// A position's ticket: the few numbers that its row's values can be worked out from. Dealing those
// to buckets moves far fewer bytes than dealing a wide row would.
#pragma once

#include <optional>

#include "compiler/ir/statement.h"

namespace indexjit {

/// Narrower rows are better dealt themselves.
inline constexpr std::int64_t kMinTicketedBytes = 32;

/// What a statement's sizes decide about its tickets.
struct TicketKind {
  bool wide = false;  ///< Coordinates and lookups take 64 bits, and not 32.
  /// One stands for the rows along the last axis but one, such as the heads of attention.
  bool stacked = false;
};

/// The layout of a ticket, which starts with an entry's key.
struct Ticket {
  struct Field {
    int id;             ///< An axis, or a node.
    DType dtype;        ///< As it is stored.
    int at;             ///< Bytes.
    int valid_at = -1;  ///< Of a byte that is 0 if the node is void; -1 if it never is.
  };
  std::vector<Field> coordinates, nodes;
  std::vector<bool> rest;  ///< The nodes that are worked out from those.
  std::int64_t bytes = 0;
};

template <class N>
Ticket ticket_of(const BasicStatement<N>& statement, TicketKind kind);

struct TicketPlan {
  TicketKind kind;
  std::int64_t bytes;
  Int rows;         ///< That each ticket stands for.
  bool walks_rows;  ///< Rows of values would otherwise be read in the order of the positions.
};

/// For a statement that scatters rows. Nothing, unless tickets are right for it and can pay.
std::optional<TicketPlan> plan_tickets(const Statement& statement);

}  // namespace indexjit
