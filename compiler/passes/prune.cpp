#include "compiler/passes/prune.h"

namespace indexjit {
namespace {

/// Only a stage that stores something is run, so this one gets a byte to clear.
void keep_checks(Pipeline& pipeline, Pipeline::Stage& stage) {
  const int byte =
      pipeline.add({.type = dense(boolean, {}), .use = Buffer::Use::Scratch, .purpose = "checked"});
  Pipeline::Stage checking = fill_stage(pipeline, byte, {});
  checking.checks = std::move(stage.checks);
  for (Check& check : checking.checks) check.within = check.covered = false;
  checking.requirements = std::move(stage.requirements);
  stage = std::move(checking);
}

}  // namespace

Pipeline drop_dead_stores(Pipeline pipeline) {
  std::vector<bool> live(pipeline.buffers.size());
  for (const int result : pipeline.results) {
    if (result >= 0) live[result] = true;
  }
  for (const auto& [result, rows] : pipeline.row_lists) live[rows] = true;
  Pipeline::Stage* next = nullptr;
  for (auto stage = pipeline.stages.rbegin(); stage != pipeline.stages.rend(); ++stage) {
    std::erase_if(stage->stores, [&](const Store& store) {
      return !live[store.buffer()] && ((store.count < 0 && !store.measures) || next == nullptr);
    });
    for (const Store& store : stage->stores)
      live[store.buffer()] = live[store.buffer()] || store.measures;
    const std::vector<bool> needed = needed_nodes(stage->nodes, stage->stores);
    for (std::size_t id = 0; id < needed.size(); ++id) {
      const Node& node = stage->nodes[id];
      if (needed[id] && node.op == Op::Load) live[node.operand.value()] = true;
    }
    for (const Check& check : stage->checks) {
      for (const Node& node : check.statement.nodes) {
        if (node.op == Op::Load) live[node.operand.value()] = true;
      }
    }
    if (stage->stores.empty() && next == nullptr && !stage->checks.empty())
      keep_checks(pipeline, *stage);
    if (!stage->stores.empty()) {
      next = &*stage;
    } else if (next != nullptr) {
      next->require_first(stage->requirements);
      for (Check& check : stage->checks) check.within = check.covered = false;
      next->checks.insert(next->checks.begin(), stage->checks.begin(), stage->checks.end());
      for (Node& node : next->nodes)
        node.check += node.check < 0 ? 0 : static_cast<int>(stage->checks.size());
    }
  }
  std::erase_if(pipeline.stages, [](const Pipeline::Stage& stage) { return stage.stores.empty(); });
  return pipeline;
}

}  // namespace indexjit
