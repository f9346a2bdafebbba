// A position's ticket: the few numbers that its row's values can be worked out from. Dealing those
// to buckets moves far fewer bytes than dealing a wide row would.
#pragma once

#include "compiler/ir/statement.h"

namespace indexjit {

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

/// For a statement that writes rows, and has no lookup along them. Coordinates and lookups take
/// 64 bits if it is `wide`, and otherwise 32.
template <class N>
Ticket ticket_of(const BasicStatement<N>& statement, bool wide);

/// Whether a coordinate or a lookup might not fit 32 bits.
bool needs_wide_tickets(const Statement& statement);

}  // namespace indexjit
