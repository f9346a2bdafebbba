#include "compiler/passes/heads.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/node_list.h"
#include "compiler/passes/program.h"

namespace indexjit {
namespace {

bool has_heads(const Statement& s) {
  const int row = s.rank() - 1;
  const int heads = row - 1;
  if (heads < 1 || !s.reduces() || s.twins || is_long(s) || s.repeats(row) || s.repeats(heads) ||
      s.extents[row].value_or(INT64_MAX) > kMaxUnrolledRow)
    return false;
  const auto is_dense = [&](const Form& form, DType dtype) {
    return form.coefficient(row).is(dtype.size) &&
           form.coefficient(heads) == s.extents[row] * dtype.size;
  };
  const auto suits = [&](const Node& node) {
    return node.form.coefficient(row).is(0) ||
           (node.op == Op::Load && is_dense(node.form, node.dtype));
  };
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  return is_dense(s.destination.form, s.destination.dtype) && std::ranges::all_of(s.nodes, suits) &&
         !looks_up_along(s.nodes, axes, row) && !looks_up_along(s.nodes, axes, heads);
}

}  // namespace

std::optional<Statement> join_heads(const Statement& statement) {
  if (!has_heads(statement)) return {};
  Statement s = statement;
  const int row = s.rank() - 1;
  const int joined = row - 1;
  std::vector<Node> old = std::exchange(s.nodes, {});
  NodeList nodes(s.nodes);
  const int column = nodes.coordinate({.axes = {{joined, 1}}});
  const int width = nodes.whole(s.extents[row].value(), i64);
  s.head =
      nodes.add({.op = Op::FloorDivide, .dtype = i64, .a = column, .b = width, .mode = Mode::Fill});
  const int head = nodes.proven_lookup(s.head, s.extents[joined]);

  const auto shift = static_cast<int>(s.nodes.size());
  const auto join = [&](Form& form) {
    const Int along_heads = form.coefficient(joined);
    const Int along_row = form.coefficient(row);
    std::erase_if(form.axes, [&](const Term& term) { return term.id >= joined; });
    along_row.is(0) ? add_term(form.lookups, head, along_heads)
                    : add_term(form.axes, joined, along_row);
  };
  for (Node& node : old) {
    node.for_each_input([&](int& input) { input += shift; });
    join(node.form);
    s.nodes.push_back(std::move(node));
  }
  for (Term& term : s.destination.form.lookups) term.id += shift;
  join(s.destination.form);
  s.value += shift;
  if (s.condition >= 0) s.condition += shift;
  s.extents[joined] = s.extents[joined] * s.extents[row];
  s.extents.pop_back();
  return s;
}

}  // namespace indexjit
