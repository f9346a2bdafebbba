// Makes one store of several into one array. It has one more axis, along which it takes the old
// ones in turn.
#include <algorithm>
#include <utility>

#include "compiler/passes/fuse.h"
#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// Twins are unrolled.
constexpr std::size_t kMaxTwins = 8;
/// Kernels list their elements' numbers in 32 bits.
constexpr std::int64_t kMaxTwinSpan = UINT32_MAX;
/// A larger destination has no private copies. Its stores may each have a pattern that a strategy
/// of their own could use, so they are merged only if they read the same indices.
constexpr std::int64_t kMaxSmallBytes = std::int64_t{4} << 20;

std::int64_t bytes_of(const Pipeline& pipeline, const Store& store) {
  const Int size = product(pipeline.buffers[store.buffer()].type.shape);
  return (size * store.destination.dtype.size).value_or(0);
}

/// A view with long strides spans far more than its own bytes.
bool is_within_reach(const OperandType& type) {
  const Range range = range_of(identity_form(type), type.shape, {});
  return (range.high - range.low).value_or(kMaxTwinSpan) < kMaxTwinSpan;
}

/// Whether the store scatters single elements, by numbers that are all known.
bool can_be_twin(const Pipeline& pipeline, const Pipeline::Stage& stage, const Store& store) {
  const auto& [operand, dtype, form] = store.destination;
  const auto in_items = [&](const Int& bytes) {
    return bytes.known() && bytes.value() % dtype.size == 0;
  };
  return has_identity(store.combine, dtype) && dtype == accumulator(dtype) && !store.aliased &&
         form.axes.empty() && !form.lookups.empty() && in_items(form.constant) &&
         bytes_of(pipeline, store) > 0 && is_within_reach(pipeline.buffers[store.buffer()].type) &&
         std::ranges::all_of(form.lookups, [&](const Term& term) {
           return in_items(term.coefficient) && stage.nodes[term.id].bound.known() &&
                  !is_segment_number(stage.nodes, term.id);
         });
}

/// The loads that decide where the store writes.
std::vector<bool> index_loads(const Pipeline::Stage& stage, const Store& store) {
  std::vector<bool> loads(stage.nodes.size());
  for (const Term& term : store.destination.form.lookups) loads[term.id] = true;
  loads = with_inputs(stage.nodes, std::move(loads));
  for (std::size_t id = 0; id < loads.size(); ++id)
    loads[id] = loads[id] && stage.nodes[id].op == Op::Load;
  return loads;
}

bool are_twins(const Pipeline& pipeline, const Pipeline::Stage& stage, const Store& a,
               const Store& b) {
  return a.buffer() == b.buffer() && a.combine == b.combine && a.condition == b.condition &&
         (bytes_of(pipeline, a) <= kMaxSmallBytes ||
          index_loads(stage, a) == index_loads(stage, b));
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
    return can_be_twin(pipeline, stage, store) &&
           are_twins(pipeline, stage, stage.stores[0], store);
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
