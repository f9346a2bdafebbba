#include "compiler/passes/column_totals.h"

#include <algorithm>

#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

using Stage = Pipeline::Stage;

/// Wider rows hardly notice their ends.
constexpr std::int64_t kMostRowBytes = 512;
/// For each total.
constexpr std::int64_t kMinRows = 256;

/// Whether each point of the last axis but one looks up rows that lie along the last.
bool looks_up_rows(const Stage& stage) {
  const int last = static_cast<int>(stage.extents.size()) - 1;
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  const auto is_dense_row = [&](const Node& node) {
    const Int stride = node.form.coefficient(last);
    return node.op != Op::Load || stride.is(0) || stride.is(node.dtype.size);
  };
  return looks_up_along(stage.nodes, axes, last - 1) && !looks_up_along(stage.nodes, axes, last) &&
         std::ranges::all_of(stage.nodes, is_dense_row);
}

/// A mask's count stands for its limit, and any other that isn't known for 0.
std::int64_t most_of(const Pipeline& pipeline, const Int& extent) {
  const auto count = std::ranges::find(pipeline.counts, extent, &Count::variable);
  return (count != pipeline.counts.end() ? count->limit : extent).value_or(0);
}

bool gains_from_columns(const Pipeline& pipeline, const Stage& stage) {
  const Store& store = stage.stores[0];
  const auto& [operand, dtype, form] = store.destination;
  const int last = static_cast<int>(stage.extents.size()) - 1;
  if (last < 1 || stage.stores.size() > 1 || !pipeline.buffers[store.buffer()].totals ||
      !has_identity(store.combine, dtype) || dtype != accumulator(dtype) || is_complex(dtype) ||
      !form.lookups.empty() || !product(pipeline.buffers[store.buffer()].type.shape).known())
    return false;
  const std::int64_t width = stage.extents[last].value_or(0);
  const std::int64_t rows = most_of(pipeline, stage.extents[last - 1]);
  return form.coefficient(last).is(0) && form.coefficient(last - 1).is(0) && width > 1 &&
         width * dtype.size <= kMostRowBytes && rows >= kMinRows && is_large(stage) &&
         looks_up_rows(stage);
}

}  // namespace

Pipeline total_by_columns(Pipeline pipeline) {
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
    if (!gains_from_columns(pipeline, *stage)) continue;
    Store& store = stage->stores[0];
    const Combine how = store.combine;
    const auto [totals, dtype, form] = store.destination;
    const Int width = stage->extents.back();
    const OperandType type =
        dense(dtype, {product(pipeline.buffers[store.buffer()].type.shape), width});
    const int columns = pipeline.add(
        {.type = type, .use = Buffer::Use::Scratch, .purpose = "columns", .totals = true});

    Form by_column = substitute(Form{0, {{0, width}}}, std::array{form});
    add_term(by_column.axes, static_cast<int>(stage->extents.size()) - 1, dtype.size);
    store.destination = {columns, dtype, std::move(by_column)};

    Pipeline::Stage across{.extents = type.shape};
    across.stores.push_back(
        {.combine = how,
         .destination = {totals, dtype, {0, {{0, dtype.size}}}},
         .value = NodeList(across.nodes).load({columns, dtype, identity_form(type)})});
    stage = stages.insert(stage, fill_stage(pipeline, columns, identity(how, dtype)));
    stage = stages.insert(stage + 2, std::move(across));
  }
  return pipeline;
}

}  // namespace indexjit
