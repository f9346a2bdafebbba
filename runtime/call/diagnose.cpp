#include "runtime/call/diagnose.h"

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// " (at position 17 of `block`)"
std::string describe_position(const Request& request, const Check& check, std::int64_t flat) {
  Shape position(check.rank);
  if (position.empty()) return {};
  for (std::size_t axis = position.size(); axis-- > 0;) {
    position[axis] = flat % check.statement.extents[axis].value();
    flat /= check.statement.extents[axis].value();
  }
  const bool named = check.operand >= 0 && check.operand < std::ssize(request.names);
  return text(" (at position ", position.size() == 1 ? to_text(position[0]) : to_text(position),
              named ? text(" of `", request.names[check.operand], "`") : "", ")");
}

}  // namespace

void raise_failure(const Request& request, const Check* check, const executor::Outcome& outcome) {
  if (check == nullptr) {
    fail(ErrorKind::Index, "an index was out of bounds, and other work has changed it since");
  }
  // Simplifying a check keeps its points in C order, so positions still count the index's.
  const std::string where = describe_position(request, *check, outcome.position);
  const std::vector<Node>& nodes = check->statement.nodes;
  const Node& node = nodes.back();
  if (node.op != Op::Lookup) {
    fail(ErrorKind::ZeroDivision, "integer division or modulo by zero", where);
  }
  const bool is_signed = nodes[node.a].dtype.kind == Kind::Int;
  const __int128 index =
      is_signed ? __int128{static_cast<std::int64_t>(outcome.index)} : outcome.index;
  fail(ErrorKind::Index, out_of_bounds(index, where, check->axis, node.bound));
}

}  // namespace indexjit
