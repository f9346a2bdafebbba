#include "compiler/passes/expand.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/node_list.h"

namespace indexjit {

Statement expand_operations(Statement s) {
  const auto expands = [](const Node& node) { return row_of(node.op).expand != nullptr; };
  if (std::ranges::none_of(s.nodes, expands)) return s;
  std::vector<Node> old = std::exchange(s.nodes, {});
  NodeList nodes(s.nodes);
  std::vector<int> ids;
  for (Node& node : old) {
    node.for_each_input([&](int& input) { input = ids[input]; });
    const auto expand = node.can_fail() ? nullptr : row_of(node.op).expand;
    const int id = nodes.add(std::move(node));
    ids.push_back(expand != nullptr ? expand(nodes, id) : id);
  }
  for (Term& term : s.destination.form.lookups) term.id = ids[term.id];
  if (s.value >= 0) s.value = ids[s.value];
  if (s.condition >= 0) s.condition = ids[s.condition];
  return s;
}

}  // namespace indexjit
