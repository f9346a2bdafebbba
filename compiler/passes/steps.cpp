#include "compiler/passes/steps.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/error.h"
#include "compiler/ir/print.h"

namespace indexjit {
namespace {

void note(std::vector<int>& buffers, int buffer) {
  if (std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
}

void note(std::vector<int>& buffers, const Node& node) {
  if (node.op == Op::Load) note(buffers, static_cast<int>(node.operand.value()));
}

/// The store's statement. A stage's only store takes its nodes; others copy those that they need.
Statement statement_of(Pipeline::Stage& stage, Store store, const std::vector<bool>& needed) {
  Statement s{.combine = store.combine,
              .destination = std::move(store.destination),
              .value = store.value,
              .condition = store.condition,
              .compacts = store.count >= 0,
              .mask_rank = store.mask_rank,
              .compact_stride = std::move(store.compact_stride),
              .listing = store.listing,
              .start = store.start,
              .started_bytes = std::move(store.started_bytes),
              .finish = store.finish,
              .empty_bits = std::move(store.empty_bits),
              .rounded = store.rounded,
              .twins = store.twins};
  if (stage.stores.size() == 1) {
    s.extents = std::move(stage.extents);
    s.nodes = std::move(stage.nodes);
    return s;
  }
  s.extents = stage.extents;
  std::vector<int> ids(needed.size());
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    ids[id] = static_cast<int>(s.nodes.size());
    s.nodes.emplace_back(stage.nodes[id]).for_each_input([&](int& input) { input = ids[input]; });
  }
  for (Term& term : s.destination.form.lookups) term.id = ids[term.id];
  s.value = ids[s.value];
  if (s.condition >= 0) s.condition = ids[s.condition];
  return s;
}

Step step_of(Pipeline::Stage& stage, Store& store, const Buffer& destination) {
  const std::vector<bool> needed = needed_nodes(stage.nodes, {&store, 1});
  Step step{.checks = std::exchange(stage.checks, {}),
            .requirements = std::exchange(stage.requirements, {}),
            .aliased = store.aliased,
            .count = store.count,
            .measures = store.measures,
            .fresh = destination.use != Buffer::Use::Argument};
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (needed[id]) note(step.loaded, stage.nodes[id]);
  }
  if (!step.fresh) step.exposed = step.loaded;
  for (const Check& check : step.checks) {
    for (const Node& node : check.statement.nodes) note(step.loaded, node);
  }
  if (step.fresh && destination.use != Buffer::Use::Scratch) step.exposed = step.loaded;
  step.statement = statement_of(stage, std::move(store), needed);
  if (stage.stores.size() > 1) forget_checks(stage.nodes);  // The first store has made them.
  return step;
}

}  // namespace

Statement Step::counter() const {
  Statement counter{
      .extents = {statement.extents.begin(), statement.extents.begin() + statement.mask_rank},
      .nodes = statement.nodes,
      .combine = Combine::Count,
      .condition = statement.condition};
  forget_checks(counter.nodes);
  return counter;
}

void Step::bind(Binding& binding) {
  binding.bind(statement);
  binding.bind(checks);
  binding.bind(requirements);
}

std::string describe_step(const Step& step, const Pipeline& pipeline, const Shape& shape,
                          std::span<const std::string> names) {
  const Buffer& destination = pipeline.buffers[step.destination()];
  std::string lines = text(destination.use == Buffer::Use::Scratch ? "temporary" : "destination",
                           ": ", names[step.destination()], ", ", destination.type.dtype, " ",
                           shape, step.count >= 0 ? " at most" : "", "\n");
  for (const Requirement& each : step.requirements) {
    if (!each.holds.known()) lines += text("requires: ", each.holds, "\n");
  }
  const auto covered = std::ranges::count_if(step.checks, &Check::covered);
  return text(lines, "statement, with offsets in bytes:\n", print(step.statement, names),
              "checks: ", covered, " within the statement, ", std::ssize(step.checks) - covered,
              " apart\n");
}

std::vector<Step> take_steps(Pipeline& pipeline) {
  std::vector<Step> steps;
  std::vector<bool> exists(pipeline.buffers.size());
  for (Pipeline::Stage& stage : pipeline.stages) {
    for (Store& store : stage.stores) {
      const int buffer = store.buffer();
      steps.push_back(step_of(stage, store, pipeline.buffers[buffer]));
      steps.back().creates = pipeline.buffers[buffer].is_new() && !exists[buffer];
      exists[buffer] = true;
    }
  }
  pipeline.stages.clear();
  std::vector<int> read_later;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (pipeline.buffers[step->destination()].use != Buffer::Use::Scratch) {
      for (const int buffer : read_later) note(step->exposed, buffer);
    }
    for (const int buffer :
         std::span(step->loaded).first(step + 1 != steps.rend() ? step->loaded.size() : 0)) {
      if (!pipeline.buffers[buffer].is_new()) note(read_later, buffer);
    }
    const auto use = [&](int buffer) {
      if (pipeline.buffers[buffer].use != Buffer::Use::Scratch || !exists[buffer]) return;
      exists[buffer] = false;
      step->released.push_back(buffer);
    };
    // What a step measures is read once it has run, and so lasts through the next.
    if (step + 1 != steps.rend() && step[1].measures) use(step[1].destination());
    if (!step->measures) use(step->destination());
    std::ranges::for_each(step->loaded, use);
  }
  return steps;
}

}  // namespace indexjit
