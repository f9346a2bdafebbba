#include "compiler/passes/finish.h"

#include <optional>

#include "compiler/passes/in_place.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"

namespace indexjit {
namespace {

/// Recognises `empty if length == 0 else total`, and the same with `total / length`.
class Matcher {
 public:
  Matcher(const Pipeline::Stage& reduction, const Pipeline::Stage& next)
      : key_(reduction.stores[0].destination.form.lookups[0]),
        segment_(reduction.nodes[reduction.nodes[key_.id].a]),
        offsets_(reduction.nodes[segment_.b]),
        totals_(reduction.stores[0].buffer()),
        next_(next) {}

  /// The constant for an empty segment, and what else the stage does.
  [[nodiscard]] std::optional<std::pair<Int, Finish>> match() const {
    const Node& value = node(next_.stores[0].value);
    if (!tests_for_empty(value)) return {};
    const Int& empty = node(value.a).bits[0];
    const Node& total = node(value.b);
    if (is_total(total)) return {{empty, Finish::Replace}};
    if (total.op == Op::Divide && is_total(node(total.a)) && is_divisor(node(total.b)))
      return {{empty, Finish::Average}};
    return {};
  }

 private:
  [[nodiscard]] const Node& node(int id) const { return next_.nodes[id]; }

  [[nodiscard]] bool is_total(const Node& load) const {
    return load.op == Op::Load && load.operand.is(totals_);
  }

  /// Whether the node is the offset of the segment that comes so many after the point's own.
  [[nodiscard]] bool is_offset(const Node& number, std::int64_t later) const {
    const Node& load = number.op == Op::Cast ? node(number.a) : number;
    if (load.op != Op::Load || load.form.axes.size() != 1) return false;
    const int axis = load.form.axes[0].id;
    const std::int64_t size = offsets_.dtype.size;
    return load.operand == offsets_.operand && load.dtype == offsets_.dtype &&
           load.form == Form{offsets_.form.constant + later * size, {{axis, size}}} &&
           next_.extents[axis] == segment_.bound &&
           next_.stores[0].destination.form.coefficient(axis) == key_.coefficient;
  }

  [[nodiscard]] bool is_length(const Node& length) const {
    return length.op == Op::Subtract && length.dtype == i64 && is_offset(node(length.a), 1) &&
           is_offset(node(length.b), 0);
  }

  /// Whether the node gives a constant where the length is 0.
  [[nodiscard]] bool tests_for_empty(const Node& select) const {
    if (select.op != Op::Select || node(select.a).op != Op::Constant) return false;
    const Node& truth = node(select.c);
    return truth.op == Op::Equal && is_length(node(truth.a)) && node(truth.b).op == Op::Constant &&
           node(truth.b).bits[0].is(0);
  }

  [[nodiscard]] bool is_divisor(const Node& divisor) const {
    return tests_for_empty(divisor) && node(divisor.b).op == Op::Cast &&
           is_length(node(node(divisor.b).a));
  }

  const Term& key_;
  const Node &segment_, &offsets_;
  int totals_;
  const Pipeline::Stage& next_;
};

bool reduces_by_offsets(const Pipeline::Stage& stage) {
  const Store& store = stage.stores[0];
  const std::vector<Term>& keys = store.destination.form.lookups;
  // The loop takes complex totals as pairs of reals, which a finish would treat alike.
  return stage.stores.size() == 1 && !is_complex(store.destination.dtype) &&
         store.start != Start::Given && keys.size() == 1 &&
         is_segment_number(stage.nodes, keys[0].id);
}

/// Whether the segmented loop will store every total of the stage.
bool stores_each_total(const Pipeline::Stage& stage, const Preferences& preferences) {
  const Store& store = stage.stores[0];
  const Statement statement{.extents = stage.extents,
                            .nodes = stage.nodes,
                            .combine = store.combine,
                            .destination = store.destination,
                            .value = store.value,
                            .condition = store.condition,
                            .start = store.start,
                            .started_bytes = store.started_bytes,
                            .twins = store.twins};
  return can_finish(lower_for_cpu(simplify(statement), preferences).facts);
}

}  // namespace

Pipeline finish_in_segments(Pipeline pipeline, const Preferences& preferences) {
  if (!pipeline.counts.empty()) return pipeline;  // The loop may depend on them.
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  for (std::size_t at = 1; at < stages.size(); ++at) {
    Pipeline::Stage& reduction = stages[at - 1];
    Store& store = reduction.stores[0];
    if (!reduces_by_offsets(reduction) || !stages[at].checks.empty() ||
        !stages[at].requirements.empty() || !can_keep_in_result(pipeline, at, store.buffer()))
      continue;
    const auto found = Matcher(reduction, stages[at]).match();
    if (!found || !stores_each_total(reduction, preferences)) continue;
    std::tie(store.empty_bits, store.finish) = *found;
    keep_in_result(pipeline, at, store.buffer());
    stages.erase(stages.begin() + static_cast<std::ptrdiff_t>(at));
  }
  return pipeline;
}

}  // namespace indexjit
