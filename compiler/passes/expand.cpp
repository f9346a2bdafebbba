#include "compiler/passes/expand.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/node_list.h"

namespace indexjit {
namespace {

/// A cast is none, since the types that it expands are later taken for integers.
bool is_expanded_function(const Node& node) {
  return row_of(node.op).expand != nullptr && node.op != Op::Detach && node.op != Op::Cast;
}

}  // namespace

bool has_expanded_functions(const Statement& s) {
  return std::ranges::any_of(s.nodes, is_expanded_function);
}

Statement expand_operations(Statement s, bool keeps_functions) {
  const auto expands = [](const Node& node) { return row_of(node.op).expand != nullptr; };
  if (std::ranges::none_of(s.nodes, expands)) return s;
  std::vector<Node> old = std::exchange(s.nodes, {});
  NodeList nodes(s.nodes);
  std::vector<int> ids;
  for (Node& node : old) {
    node.for_each_input([&](int& input) { input = ids[input]; });
    const bool stays = node.can_fail() || (keeps_functions && is_expanded_function(node));
    const auto expand = stays ? nullptr : row_of(node.op).expand;
    const int id = nodes.add(std::move(node));
    ids.push_back(expand != nullptr ? expand(nodes, id) : id);
  }
  for (Term& term : s.destination.form.lookups) term.id = ids[term.id];
  if (s.value >= 0) s.value = ids[s.value];
  if (s.condition >= 0) s.condition = ids[s.condition];
  return s;
}

}  // namespace indexjit
