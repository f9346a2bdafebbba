#include "compiler/passes/truths.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// With fewer points, the further stage costs more than it saves.
constexpr std::int64_t kMinPoints = 1 << 12;

using Stage = Pipeline::Stage;

/// Whether any of the `wanted` nodes loads from a place of its own for each point of the last axis.
bool gathers(const Stage& stage, const std::vector<bool>& wanted, int last_axis) {
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    if (wanted[id] && gathers_along(stage.nodes, axes, id, last_axis)) return true;
  }
  return false;
}

/// Gives `front` the checks of `stage`. It makes those of the `wanted` nodes along the way.
void take_checks(Stage& front, Stage& stage, const std::vector<bool>& wanted) {
  front.checks = std::exchange(stage.checks, {});
  front.requirements = std::exchange(stage.requirements, {});
  forget_checks(stage.nodes);
  for (Check& check : front.checks) check.within = check.covered = false;
  const bool skips = std::ranges::count(voidable(front.nodes), true) > 0;
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    int& check = front.nodes[id].check;
    if (!wanted[id] || skips) check = -1;
    if (check >= 0) front.checks[check].within = front.checks[check].covered = true;
  }
}

/// The stage to put in front of `stage`, which this changes to match.
std::optional<Stage> truths_of(Pipeline& pipeline, Stage& stage) {
  Store& store = stage.stores[0];
  if (store.count < 0 || store.mask_rank == 0) return {};
  Stage front{.extents = {stage.extents.begin(), stage.extents.begin() + store.mask_rank}};
  std::vector<bool> wanted(stage.nodes.size());
  wanted[store.condition] = true;
  wanted = with_inputs(stage.nodes, std::move(wanted));
  if (product(front.extents).value_or(0) < kMinPoints ||
      !gathers(stage, wanted, store.mask_rank - 1))
    return {};

  front.nodes = stage.nodes;
  take_checks(front, stage, wanted);
  const int truth = merge_equal_nodes(front.nodes, wanted)[store.condition];
  const OperandType type = dense(boolean, front.extents);
  const Access truths{
      .operand = pipeline.add({.type = type, .use = Buffer::Use::Scratch, .purpose = "truths"}),
      .dtype = boolean,
      .form = identity_form(type)};
  front.stores.push_back({.destination = truths, .value = NodeList(front.nodes).settled(truth)});
  store.condition = NodeList(stage.nodes).load(truths);
  return front;
}

}  // namespace

Pipeline store_truths(Pipeline pipeline) {
  for (auto stage = pipeline.stages.begin(); stage != pipeline.stages.end(); ++stage) {
    if (auto front = truths_of(pipeline, *stage))
      stage = pipeline.stages.insert(stage, std::move(*front)) + 1;
  }
  return pipeline;
}

}  // namespace indexjit
