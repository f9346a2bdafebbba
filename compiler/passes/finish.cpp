#include "compiler/passes/finish.h"

#include <optional>

#include "compiler/ir/numbers.h"
#include "compiler/passes/in_place.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"

namespace indexjit {
namespace {

/// Narrower totals along an axis are divided faster by a pass of their own, in whole vectors.
constexpr std::int64_t kMinDividedRowBytes = 48;

/// What a last stage does to each total.
struct Ending {
  Finish finish = Finish::None;
  Int empty_bits{};
  DType rounded{};
};

/// Recognises `empty if length == 0 else total` and the same with `total / length`. Either, or a
/// plain total, may be rounded to a half.
class Matcher {
 public:
  Matcher(const Pipeline::Stage& reduction, const Pipeline::Stage& next)
      : reduction_(reduction), totals_(reduction.stores[0].destination), next_(next) {}

  [[nodiscard]] std::optional<Ending> match() const {
    const Node* value = &node(next_.stores[0].value);
    const Node* empty = nullptr;
    Ending ending;
    const auto peel_rounding = [&] {
      if (value->op != Op::Cast || !is_half(value->dtype) || node(value->a).dtype != f32) return;
      ending.rounded = value->dtype;
      value = &node(value->a);
    };
    peel_rounding();
    if (tests_for_empty(*value)) {
      empty = &node(value->a);
      value = &node(value->b);
      peel_rounding();
    }
    const DType stored = ending.rounded.size != 0 ? ending.rounded : totals_.dtype;
    if (stored != next_.stores[0].destination.dtype) return {};
    if (empty == nullptr) return is_total(*value) ? std::optional(ending) : std::nullopt;

    const bool averages = value->op == Op::Divide && is_divisor(node(value->b));
    if (!is_total(averages ? node(value->a) : *value)) return {};
    ending.finish = averages ? Finish::Average : Finish::Replace;
    ending.empty_bits = empty->bits[0];
    if (empty->dtype == totals_.dtype) return ending;
    if (!empty->bits[0].known()) return {};
    const Element half = from_bits(empty->bits[0].value(), 0, stored);
    const Element wide = cast(half, stored, f32);
    ending.empty_bits = to_bits(wide, f32)[0];
    // A signalling NaN would not come back.
    return cast(wide, f32, stored).low == half.low ? std::optional(ending) : std::nullopt;
  }

 private:
  [[nodiscard]] const Node& node(int id) const { return next_.nodes[id]; }

  [[nodiscard]] bool is_total(const Node& load) const {
    return load.op == Op::Load && load.operand == totals_.operand;
  }

  /// How many points each total has, where no offsets say so.
  [[nodiscard]] std::int64_t dense_length() const {
    Int length = 1;
    for (int axis = 0; axis < std::ssize(reduction_.extents); ++axis) {
      if (totals_.form.coefficient(axis).is(0)) length = length * reduction_.extents[axis];
    }
    return length.value_or(0);
  }

  [[nodiscard]] bool is_dense_length(const Node& number) const {
    return totals_.form.lookups.empty() && number.op == Op::Constant &&
           number.bits ==
               to_bits(cast({static_cast<std::uint64_t>(dense_length())}, i64, number.dtype),
                       number.dtype);
  }

  /// Whether the node is the offset of the segment that comes so many after the point's own.
  [[nodiscard]] bool is_offset(const Node& number, std::int64_t later) const {
    const Term& key = totals_.form.lookups[0];
    const Node& segment = reduction_.nodes[reduction_.nodes[key.id].a];
    const Node& offsets = reduction_.nodes[segment.b];
    const Node& load = number.op == Op::Cast ? node(number.a) : number;
    if (load.op != Op::Load || load.form.axes.size() != 1) return false;
    const Access& result = next_.stores[0].destination;
    const int axis = load.form.axes[0].id;
    const std::int64_t size = offsets.dtype.size;
    return load.operand == offsets.operand && load.dtype == offsets.dtype &&
           load.form == Form{offsets.form.constant + later * size, {{axis, size}}} &&
           next_.extents[axis] == segment.bound &&
           result.form.coefficient(axis) * totals_.dtype.size ==
               key.coefficient * result.dtype.size;
  }

  [[nodiscard]] bool is_length(const Node& length) const {
    if (length.dtype != i64) return false;
    if (totals_.form.lookups.empty()) return is_dense_length(length);
    return length.op == Op::Subtract && is_offset(node(length.a), 1) &&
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
    if (!tests_for_empty(divisor)) return false;
    const Node& length = node(divisor.b);
    return length.op == Op::Cast ? is_length(node(length.a)) : is_dense_length(length);
  }

  const Pipeline::Stage& reduction_;
  const Access& totals_;
  const Pipeline::Stage& next_;
};

bool reduces_by_offsets_or_axes(const Pipeline::Stage& stage) {
  const Store& store = stage.stores[0];
  const std::vector<Term>& keys = store.destination.form.lookups;
  // The loop takes complex totals as pairs of reals, which a finish would treat alike.
  return stage.stores.size() == 1 && !is_complex(store.destination.dtype) &&
         store.start != Start::Given &&
         (keys.empty() || (keys.size() == 1 && is_segment_number(stage.nodes, keys[0].id)));
}

/// Whether the segmented loop will store every total of the stage, and gains from finishing them.
/// It rounds only rows.
bool suits_loop(const Pipeline::Stage& stage, bool rounds, const Preferences& preferences) {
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
  const Lowered lowered = lower_for_cpu(simplify(statement), preferences);
  if (!can_finish(lowered.facts)) return false;
  if (rounds) return lowered.program.has_row;
  return !lowered.program.has_row || !store.destination.form.lookups.empty() ||
         (lowered.facts.width * store.destination.dtype.size).value_or(0) >= kMinDividedRowBytes;
}

}  // namespace

Pipeline finish_in_segments(Pipeline pipeline, const Preferences& preferences) {
  if (!pipeline.counts.empty()) return pipeline;  // The loop may depend on them.
  std::vector<Pipeline::Stage>& stages = pipeline.stages;
  for (std::size_t at = 1; at < stages.size(); ++at) {
    Pipeline::Stage& reduction = stages[at - 1];
    Store& store = reduction.stores[0];
    if (!reduces_by_offsets_or_axes(reduction) || !stages[at].checks.empty() ||
        !stages[at].requirements.empty() || !can_keep_in_result(pipeline, at, store.buffer()))
      continue;
    const auto found = Matcher(reduction, stages[at]).match();
    if (!found || !suits_loop(reduction, found->rounded.size != 0, preferences)) continue;
    store.finish = found->finish;
    store.empty_bits = found->empty_bits;
    store.rounded = found->rounded;
    keep_in_result(pipeline, at, store.buffer());
    stages.erase(stages.begin() + static_cast<std::ptrdiff_t>(at));
  }
  return pipeline;
}

}  // namespace indexjit
