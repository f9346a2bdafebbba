#include "runtime/call/diagnose.h"

#include "compiler/frontend/literal.h"
#include "compiler/ir/error.h"

namespace indexjit {
namespace {

/// " (at position 17 of `block`)"
std::string describe_position(std::span<const std::string> names, const Check& check,
                              std::int64_t flat) {
  Shape position(check.rank);
  if (position.empty()) return {};
  for (std::size_t axis = position.size(); axis-- > 0;) {
    position[axis] = flat % check.statement.extents[axis].value();
    flat /= check.statement.extents[axis].value();
  }
  const bool named = check.operand >= 0 && check.operand < std::ssize(names);
  return text(" (at position ", position.size() == 1 ? to_text(position[0]) : to_text(position),
              named ? text(" of `", names[check.operand], "`") : "", ")");
}

}  // namespace

void raise_failure(std::span<const std::string> names, const Check* check,
                   const executor::Outcome& outcome) {
  if (check == nullptr) {
    fail(ErrorKind::Index, "an index was out of bounds, and other work has changed it since");
  }
  // Simplifying a check keeps its points in C order, so positions still count the index's.
  const std::string where = describe_position(names, *check, outcome.position);
  const std::vector<Node>& nodes = check->statement.nodes;
  const Node& node = nodes.back();
  if (node.op != Op::Lookup) {
    fail(ErrorKind::ZeroDivision, "integer division or modulo by zero", where);
  }
  const bool is_signed = nodes[node.a].dtype.kind == Kind::Int;
  const __int128 index =
      is_signed ? __int128{static_cast<std::int64_t>(outcome.index)} : outcome.index;
  const std::string number = integer_text(index);
  switch (check->subject) {
    case Check::Subject::Index: break;
    case Check::Subject::Label:
      fail(ErrorKind::Index, "label ", number, where, " is out of bounds for ", node.bound,
           " groups");
    case Check::Subject::Offset:
      if (index < 0 || node.bound.is(INT64_MAX))
        fail(ErrorKind::Value, "offsets must be from 0 up to the data's length, but one is ",
             number);
      fail(ErrorKind::Value, "the segments end at ", number, ", but the data has ", node.bound - 1,
           " elements");
    case Check::Subject::Step:
      fail(ErrorKind::Value, "offsets can't decrease, but one", where, " is above the next");
    case Check::Subject::Length:
      fail(ErrorKind::Value, "length ", number, where,
           index < 0 ? " is negative" : " is too large");
    case Check::Subject::Sum: fail(ErrorKind::Value, "the lengths add up to 2**63 or more", where);
  }
  fail(ErrorKind::Index, out_of_bounds(index, where, check->axis, node.bound));
}

}  // namespace indexjit
