// Turns `y[p] = a(p)` and a later `y[p] += b(p)` into `y[p] = a(p) + b(p)`. That has the same bits,
// makes one pass over `y`, and works out only once what `a` and `b` share.
#include <algorithm>
#include <optional>

#include "compiler/passes/fuse.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/program.h"
#include "compiler/passes/simplify.h"

namespace indexjit {
namespace {

using Stage = Pipeline::Stage;

/// A store's place in the pipeline.
struct Place {
  std::size_t stage, store;
};

/// Whether each point of the stage has an element of a new buffer to itself, and none is left over.
bool covers(const Pipeline& pipeline, const Stage& stage, const Store& store) {
  const Buffer& buffer = pipeline.buffers[store.buffer()];
  return buffer.is_new() && !buffer.totals && store.count < 0 && !store.measures &&
         store.listing == Listing::None && stage.extents == buffer.type.shape &&
         store.destination.form == identity_form(buffer.type);
}

/// The last store into the same buffer before this one.
std::optional<Place> writer_before(const Pipeline& pipeline, Place place) {
  const int buffer = pipeline.stages[place.stage].stores[place.store].buffer();
  for (std::size_t at = place.stage + 1; at-- > 0;) {
    const std::vector<Store>& stores = pipeline.stages[at].stores;
    for (std::size_t each = at == place.stage ? place.store : stores.size(); each-- > 0;) {
      if (stores[each].buffer() == buffer) return Place{at, each};
    }
  }
  return {};
}

/// A stage without checks that sets the buffer to what it holds before the store at `place`, and
/// that could as well run just there. None if there is no such stage.
std::optional<Stage> movable_start(const Pipeline& pipeline, Place place,
                                   std::optional<Place> writer) {
  const int buffer = pipeline.stages[place.stage].stores[place.store].buffer();
  Stage start;
  if (writer) {
    const Stage& stage = pipeline.stages[writer->stage];
    const Store& store = stage.stores[writer->store];
    if (store.combine != Combine::Set || store.condition >= 0 || !covers(pipeline, stage, store) ||
        (stage.stores.size() == 1 && !stage.checks.empty()))
      return {};
    start = {.extents = stage.extents, .nodes = stage.nodes, .stores = {store}};
    forget_checks(start.nodes);
    share_nodes(start);
  } else {
    if (!pipeline.buffers[buffer].zeroed) return {};
    start = fill_stage(pipeline, buffer, {});
  }
  const auto changes_input = [&](const Store& store) {
    return !pipeline.buffers[store.buffer()].is_new() || reads(start, store.buffer());
  };
  for (std::size_t at = writer ? writer->stage : 0; at <= place.stage; ++at) {
    const Stage& passed = pipeline.stages[at];
    if (reads(passed, buffer) || (writer && std::ranges::any_of(passed.stores, changes_input)))
      return {};
  }
  return start;
}

/// The stage, with its store number `adding` setting the sum with `start`'s value instead.
std::optional<Stage> with_sum(const Stage& stage, std::size_t adding, Stage start) {
  Stage both = joined(stage, std::move(start));
  const int first = both.stores.back().value;
  both.stores.pop_back();
  Store& store = both.stores[adding];
  NodeList nodes(both.nodes);
  const int sum = nodes.apply(Op::Add, first, store.value);
  store = {.destination = store.destination,
           .value = nodes.select(nodes.settled(store.condition), sum, first)};
  // A long statement gets no vector loops.
  if (is_long(simplify({.extents = both.extents,
                        .nodes = both.nodes,
                        .combine = Combine::Set,
                        .destination = store.destination,
                        .value = store.value})))
    return {};
  return both;
}

/// Whether the store at `place` has taken in an earlier one of its own stage.
bool merge(Pipeline& pipeline, Place place) {
  Stage& stage = pipeline.stages[place.stage];
  const Store& store = stage.stores[place.store];
  if (store.combine != Combine::Add || !is_inexact(store.destination.dtype) || !is_large(stage) ||
      !covers(pipeline, stage, store))
    return false;
  const std::optional<Place> writer = writer_before(pipeline, place);
  std::optional<Stage> start = movable_start(pipeline, place, writer);
  std::optional<Stage> merged =
      start ? with_sum(stage, place.store, std::move(*start)) : std::nullopt;
  if (!merged) return false;
  pipeline.buffers[store.buffer()].zeroed = false;
  stage = std::move(*merged);
  if (!writer) return false;
  std::vector<Store>& stores = pipeline.stages[writer->stage].stores;
  stores.erase(stores.begin() + static_cast<std::ptrdiff_t>(writer->store));
  return writer->stage == place.stage;
}

}  // namespace

Pipeline merge_additions(Pipeline pipeline) {
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  for (std::size_t at = 0; at < stages.size(); ++at) {
    for (std::size_t store = 0; store < stages[at].stores.size();)
      store += merge(pipeline, {at, store}) ? 0 : 1;
  }
  for (std::size_t at = 0; at + 1 < stages.size(); ++at) {
    if (stages[at].stores.empty()) stages[at + 1].require_first(stages[at].requirements);
  }
  std::erase_if(stages, [](const Pipeline::Stage& stage) { return stage.stores.empty(); });
  return pipeline;
}

}  // namespace indexjit
