// Makes one store of several into one array. It has one more axis, along which it takes the old
// ones in turn.
#include <algorithm>
#include <utility>

#include "compiler/passes/fuse.h"
#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// Twins are unrolled, and threads can share them only through private copies of the destination.
constexpr std::size_t kMaxTwins = 8;
constexpr std::int64_t kMaxTwinBytes = std::int64_t{4} << 20;

/// Whether the store scatters single elements, by numbers that are all known.
bool can_be_twin(const Pipeline& pipeline, const Pipeline::Stage& stage, const Store& store) {
  const auto& [operand, dtype, form] = store.destination;
  const auto in_items = [&](const Int& bytes) {
    return bytes.known() && bytes.value() % dtype.size == 0;
  };
  const Int bytes = product(pipeline.buffers[store.buffer()].type.shape) * dtype.size;
  return has_identity(store.combine, dtype) && dtype == accumulator(dtype) && !store.aliased &&
         form.axes.empty() && !form.lookups.empty() && in_items(form.constant) &&
         bytes.value_or(0) > 0 && bytes.value() <= kMaxTwinBytes &&
         std::ranges::all_of(form.lookups, [&](const Term& term) {
           return in_items(term.coefficient) && stage.nodes[term.id].bound.known() &&
                  !is_segment_number(stage.nodes, term.id);
         });
}

bool are_twins(const Store& a, const Store& b) {
  return a.buffer() == b.buffer() && a.combine == b.combine && a.condition == b.condition;
}

/// The stage with one store in place of its own, which are twins.
Pipeline::Stage with_one_store(Pipeline::Stage stage) {
  const std::int64_t size = stage.stores[0].destination.dtype.size;
  const Statement bounds{.nodes = stage.nodes};
  Range reach = range_of(stage.stores[0].destination.form, bounds);
  for (const Store& store : stage.stores) {
    const Range own = range_of(store.destination.form, bounds);
    reach = {min(reach.low, own.low), max(reach.high, own.high)};
  }
  std::vector<int> values;
  std::vector<int> items;
  NodeList nodes(stage.nodes);
  for (const Store& store : stage.stores) {
    Form form = store.destination.form;
    form.constant = floor_divide(form.constant - reach.low, size);
    for (Term& term : form.lookups) term.coefficient = floor_divide(term.coefficient, size);
    items.push_back(nodes.coordinate(std::move(form)));
    values.push_back(store.value);
  }
  stage.stores.resize(1);
  Store& store = stage.stores[0];
  store.twins = true;
  store.value = add_choice_axis(stage, values);
  const int item = nodes.proven_lookup(choice_along_last_axis(stage, items),
                                       floor_divide(reach.high - reach.low, size) + 1);
  store.destination.form = {.constant = reach.low, .lookups = {{item, size}}};
  return stage;
}

/// Moves the first stores, as far as they are twins, into a stage of their own, which gets the
/// checks and requirements.
Pipeline::Stage take_twins(const Pipeline& pipeline, Pipeline::Stage& stage) {
  const auto is_twin = [&](const Store& store) {
    return can_be_twin(pipeline, stage, store) && are_twins(stage.stores[0], store);
  };
  const auto most = stage.stores.begin() + std::min(stage.stores.size(), kMaxTwins);
  const auto end =
      std::max(std::find_if_not(stage.stores.begin(), most, is_twin), stage.stores.begin() + 1);
  Pipeline::Stage own{.extents = stage.extents,
                      .nodes = stage.nodes,
                      .stores = {stage.stores.begin(), end},
                      .checks = std::exchange(stage.checks, {}),
                      .requirements = std::exchange(stage.requirements, {})};
  stage.stores.erase(stage.stores.begin(), end);
  forget_checks(stage.nodes);
  if (own.stores.size() == 1) return own;
  share_nodes(own);
  find_checks_within(own);
  return with_one_store(std::move(own));
}

}  // namespace

Pipeline merge_twins(Pipeline pipeline) {
  if (std::ranges::none_of(pipeline.stages, is_large)) return pipeline;
  std::vector<Pipeline::Stage> stages = std::exchange(pipeline.stages, {});
  for (std::size_t at = 0; at < stages.size(); ++at) {
    Pipeline::Stage stage = std::move(stages[at]);
    const auto is_candidate = [&](const Pipeline::Stage& each) {
      return std::ranges::any_of(
          each.stores, [&](const Store& store) { return can_be_twin(pipeline, each, store); });
    };
    if (!is_large(stage) || !is_candidate(stage)) {
      pipeline.stages.push_back(std::move(stage));
      continue;
    }
    while (at + 1 < stages.size() && stage.stores.size() < kMaxTwins &&
           stages[at + 1].stores[0].buffer() == stage.stores.back().buffer() &&
           can_join(stage, stages[at + 1]))
      stage = joined(std::move(stage), std::move(stages[++at]));
    if (stage.stores.size() > 1) share_nodes(stage);
    while (!stage.stores.empty()) pipeline.stages.push_back(take_twins(pipeline, stage));
  }
  return pipeline;
}

}  // namespace indexjit
