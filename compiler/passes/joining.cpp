#include "compiler/passes/joining.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/wire.h"

namespace indexjit {
namespace {

constexpr std::int64_t kLargeStage = 1 << 15;

/// Returns the new id of each of `more`.
std::vector<int> append(std::vector<Node>& nodes, std::vector<Node> more) {
  std::vector<int> ids(more.size());
  std::iota(ids.begin(), ids.end(), static_cast<int>(nodes.size()));
  for (Node& node : more) {
    node.for_each_input([&](int& input) { input = ids[input]; });
    nodes.push_back(std::move(node));
  }
  return ids;
}

}  // namespace

bool is_large(const Pipeline::Stage& stage) {
  return product(stage.extents).value_or(kLargeStage) >= kLargeStage;
}

bool reads(const Pipeline::Stage& stage, int buffer) {
  const auto loads = [&](const Node& node) {
    return node.op == Op::Load && node.operand.is(buffer);
  };
  return std::ranges::any_of(stage.nodes, loads) ||
         std::ranges::any_of(stage.checks, [&](const Check& check) {
           return std::ranges::any_of(check.statement.nodes, loads);
         });
}

bool is_segment_number(const std::vector<Node>& nodes, int lookup) {
  return nodes[lookup].proven && nodes[nodes[lookup].a].op == Op::Segment;
}

bool gathers_along(const std::vector<Node>& nodes, const std::vector<AxisSet>& axes, std::size_t id,
                   int axis) {
  return nodes[id].op == Op::Load &&
         std::ranges::any_of(nodes[id].form.lookups, [&](const Term& term) {
           return (axes[term.id] & axis_bit(axis)) != 0 && !is_segment_number(nodes, term.id);
         });
}

void let_constants_merge(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (node.op == Op::Constant && !node.proven) node.operand = 1;
  }
}

void share_nodes(Pipeline::Stage& stage) {
  const std::vector<bool> needed = needed_nodes(stage.nodes, stage.stores);
  let_constants_merge(stage.nodes);
  std::vector<int> checks;
  for (Node& node : stage.nodes) checks.push_back(std::exchange(node.check, -1));
  const std::vector<int> ids = merge_equal_nodes(stage.nodes, needed);
  for (std::size_t id = 0; id < checks.size(); ++id) {
    if (checks[id] >= 0) stage.nodes[ids[id]].check = checks[id];
  }
  for (Store& store : stage.stores) store.renumber(ids);
}

void share_checks(Pipeline::Stage& stage) {
  std::vector<Node> all;
  std::vector<int> roots;
  for (const Check& check : stage.checks)
    roots.push_back(append(all, check.statement.nodes).back());
  forget_checks(all);
  let_constants_merge(all);
  const std::vector<int> ids = merge_equal_nodes(all, std::vector(all.size(), true));
  std::vector<Check> kept;
  std::vector<int> last_with_root(all.size(), -1);
  std::vector<int> numbers;
  for (Check& check : stage.checks) {
    int& same = last_with_root[ids[roots[numbers.size()]]];
    if (same < 0 || kept[same].statement.extents != check.statement.extents) {
      same = static_cast<int>(kept.size());
      kept.push_back(std::move(check));
    } else {
      kept[same].within = kept[same].within || check.within;
      kept[same].covered = kept[same].covered || check.covered;
    }
    numbers.push_back(same);
  }
  stage.checks = std::move(kept);
  for (Node& node : stage.nodes) node.check = node.check < 0 ? -1 : numbers.at(node.check);
}

bool can_join(const Pipeline::Stage& first, const Pipeline::Stage& second) {
  return first.extents == second.extents && second.checks.empty() && second.requirements.empty() &&
         std::ranges::none_of(first.stores, [&](const Store& store) {
           return store.count >= 0 || store.measures || reads(second, store.buffer());
         });
}

Pipeline::Stage joined(Pipeline::Stage first, Pipeline::Stage second) {
  const std::vector<int> ids = append(first.nodes, std::move(second.nodes));
  for (Store& store : second.stores) first.stores.emplace_back(std::move(store)).renumber(ids);
  share_nodes(first);
  return first;
}

std::vector<Pipeline::Stage> split_stores(Pipeline::Stage stage) {
  std::vector<Pipeline::Stage> stages;
  for (const Store& store : stage.stores) {
    stages.push_back({.extents = stage.extents,
                      .nodes = stage.nodes,
                      .stores = {store},
                      .checks = std::exchange(stage.checks, {}),
                      .requirements = std::exchange(stage.requirements, {})});
    forget_checks(stage.nodes);  // The first store has made them.
  }
  return stages;
}

void find_checks_within(Pipeline::Stage& stage) {
  for (Check& check : stage.checks) {
    if (check.within || check.statement.extents != stage.extents) continue;
    std::vector<Node> both = stage.nodes;
    append(both, check.statement.nodes);
    forget_checks(both);
    let_constants_merge(both);
    const std::vector<int> ids = merge_equal_nodes(both, std::vector(both.size(), true));
    check.within = ids.back() < std::ssize(stage.nodes);
  }
}

int add_choice_axis(Pipeline::Stage& stage, std::span<const int> values) {
  stage.extents.emplace_back(std::ssize(values));
  return choice_along_last_axis(stage, values);
}

int choice_along_last_axis(Pipeline::Stage& stage, std::span<const int> values) {
  NodeList nodes(stage.nodes);
  const int axis = static_cast<int>(stage.extents.size()) - 1;
  const Wire turn{&nodes, nodes.coordinate({.axes = {{axis, 1}}})};
  int chosen = values[0];
  for (int at = 1; at < std::ssize(values); ++at)
    chosen = nodes.select(turn.is(at).id, values[at], chosen);
  return chosen;
}

}  // namespace indexjit
