#include "compiler/passes/sparse.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/open_strides.h"
#include "compiler/passes/prune.h"

namespace indexjit {
namespace {

using Use = Buffer::Use;

/// Takes each store into the buffer out of the pipeline, as a stage of its own.
std::vector<Pipeline::Stage> take_stores(Pipeline& pipeline, int buffer) {
  std::vector<Pipeline::Stage> taken;
  for (Pipeline::Stage& stage : pipeline.stages) {
    std::erase_if(stage.stores, [&](const Store& store) {
      if (store.buffer() == buffer)
        taken.push_back({.extents = stage.extents, .nodes = stage.nodes, .stores = {store}});
      return store.buffer() == buffer;
    });
  }
  return taken;
}

/// The number of the row that an offset into an array of that type lies in, times `scale`.
Form row_of(const Form& offset, const OperandType& type, std::int64_t scale) {
  OperandType rows{.strides = Shape(type.shape.size())};
  rows.strides[0] = scale;
  return OpenStrides::moved(offset, type, rows);
}

Pipeline::Stage marking(Pipeline::Stage stage, const OperandType& type, int marks) {
  Store& store = stage.stores[0];
  store = {.destination = {.operand = marks,
                           .dtype = boolean,
                           .form = row_of(store.destination.form, type, 1)},
           .value = NodeList(stage.nodes).whole(1, boolean),
           .condition = store.condition};
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  AxisSet used = store.condition >= 0 ? axes[store.condition] : 0;
  for (const Term& term : store.destination.form.axes) used |= axis_bit(term.id);
  for (const Term& term : store.destination.form.lookups) used |= axes[term.id];
  for (int axis = 0; axis < std::ssize(stage.extents); ++axis) {
    if ((used & axis_bit(axis)) == 0) stage.extents[axis] = min(stage.extents[axis], 1);
  }
  return stage;
}

/// Rows are marked in a byte each, which is far less to scan than the indices are to sort.
int make_sparse(Pipeline& pipeline, int gradient) {
  const OperandType type = pipeline.buffers[gradient].type;
  const Int rows = type.shape[0];
  std::vector<Pipeline::Stage> adds = take_stores(pipeline, gradient);
  const int marks = pipeline.add(
      {.type = dense(boolean, {rows}), .use = Use::Scratch, .zeroed = true, .purpose = "marks"});
  for (const Pipeline::Stage& stage : adds) pipeline.stages.push_back(marking(stage, type, marks));

  const Int count = pipeline.add_count(rows);
  const int list = pipeline.add({.type = dense(i64, {count}),
                                 .use = Use::Result,
                                 .purpose = "rows",
                                 .origin = pipeline.buffers[gradient].origin});
  Pipeline::Stage& listing = pipeline.stages.emplace_back(Pipeline::Stage{.extents = {rows}});
  NodeList found(listing.nodes);
  listing.stores.push_back(
      {.destination = {.operand = list, .dtype = i64},
       .value = found.coordinate(flat_form({rows})),
       .condition = found.load({.operand = marks, .dtype = boolean, .form = flat_form({rows})}),
       .count = static_cast<int>(pipeline.counts.size()) - 1,
       .mask_rank = 1,
       .compact_stride = i64.size});

  const DType narrow = rows.value_or(INT64_MAX) <= INT32_MAX ? i32 : i64;
  const int places =
      pipeline.add({.type = dense(narrow, {rows}), .use = Use::Scratch, .purpose = "places"});
  Pipeline::Stage& placing = pipeline.stages.emplace_back(Pipeline::Stage{.extents = {count}});
  NodeList listed(placing.nodes);
  const int row = listed.trusted_lookup(
      listed.load({.operand = list, .dtype = i64, .form = {.axes = {{0, i64.size}}}}), rows);
  placing.stores.push_back({.destination = {.operand = places,
                                            .dtype = narrow,
                                            .form = {.lookups = {{row, narrow.size}}}},
                            .value = listed.cast(listed.coordinate(flat_form({count})), narrow)});

  Shape shape = type.shape;
  shape[0] = count;
  OperandType within_row = pipeline.buffers[gradient].type = dense(type.dtype, shape);
  const Int row_bytes = std::exchange(within_row.strides[0], 0);
  for (Pipeline::Stage& stage : adds) {
    NodeList nodes(stage.nodes);
    Store& store = stage.stores[0];
    Form& form = store.destination.form;
    // A row that is skipped has no place, so whatever is read for it must not fail.
    const int place = nodes.add(
        {.op = Op::Lookup,
         .dtype = i64,
         .a = nodes.load(
             {.operand = places, .dtype = narrow, .form = row_of(form, type, narrow.size)}),
         .bound = count,
         .mode = Mode::Fill});
    form = OpenStrides::moved(form, type, within_row);
    add_term(form.lookups, place, row_bytes);
    store.condition = nodes.apply(
        Op::Guard, store.condition >= 0 ? store.condition : nodes.whole(1, boolean), place);
    pipeline.stages.push_back(std::move(stage));
  }
  return list;
}

}  // namespace

Pipeline list_rows(Pipeline backward, std::span<const int> wanted) {
  for (int at = 0; at < std::ssize(wanted); ++at) {
    const int gradient = backward.results[at];
    if (gradient < 0 || !backward.buffers[wanted[at]].sparse) continue;
    const Buffer& buffer = backward.buffers[gradient];
    if (buffer.zeroed && !buffer.type.shape.empty())
      backward.row_lists.emplace_back(at, make_sparse(backward, gradient));
  }
  return drop_dead_stores(std::move(backward));
}

}  // namespace indexjit
