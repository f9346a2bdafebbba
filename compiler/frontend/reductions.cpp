// Folds each reduction into sums, extremes and elementwise arithmetic.
#include <cmath>

#include "compiler/frontend/arithmetic.h"
#include "compiler/frontend/calls.h"
#include "compiler/frontend/reducer.h"
#include "compiler/frontend/times.h"

namespace indexjit {
namespace {

/// The places of a reduction's arguments. The last is `dtype` or `correction`.
enum Parameter : std::uint8_t { kValues, kAxis, kBy, kWhere, kKeepDims, kEmpty, kExtra };

/// `lazy` with `formula` applied to it.
Lazy mapped(Lazy lazy, auto formula) {
  NodeList nodes = lazy.list();
  const int root = formula(Wire{&nodes, lazy.root}).id;
  return std::move(lazy).computed(root);
}

Lazy detached(Lazy lazy) {
  return mapped(std::move(lazy), [](Wire x) { return x.apply(Op::Detach); });
}

constexpr std::int64_t kLastPackedPlace = UINT32_MAX;

/// For a number of up to four bytes, an int32 that is the greater the better `how` finds it. Zeros
/// tie, and so do NaNs, which beat all else.
Wire merit(Wire x, Combine how) {
  if (!is_inexact(x.dtype())) {
    const Wire ordered = x.dtype() == u32 ? x.bits_as(i32) ^ INT32_MIN : x.as(i32);
    return how == Combine::Max ? ordered : ordered ^ -1;
  }
  const Wire bits = x.bits_as(i32);
  const Wire sign = bits >> 31;
  const Wire flipped = (bits & INT32_MAX) ^ sign;
  return (how == Combine::Max ? flipped - sign : sign - flipped)
      .unless(x.apply(Op::IsNan), INT32_MAX);
}

class Reduction {
 public:
  Reduction(Folding& folding, Function function, std::span<Item> inputs)
      : folding_(folding),
        name_(row_of(function).name),
        inputs_(inputs),
        given_(as_array(folding, std::move(inputs[kValues]), text("the data of ", name_))),
        lineage_(common_lineage()),
        reducer_(folding, given_.shape, inputs[kAxis], inputs[kBy],
                 has(kKeepDims) && whole_number(inputs[kKeepDims], "keepdims") != 0, lineage_) {
    given_.lineage = lineage_;
    if (has(kWhere)) chosen_ = chosen();
    if (function == Function::Softmax && reducer_.gathers_narrow_rows(given_)) store_scores();
    Lazy kept = given_;
    if (chosen_) kept.present = kept.list().both(kept.present, kept.absorb(*chosen_));
    values_ = reducer_.arrange(std::move(kept));
  }

  Lazy sum() {
    const DType dtype = requested(sum_type(numeric(true), lineage_.promotion()));
    return or_empty(converted(add_up(converted(values_, dtype)), dtype));
  }

  Lazy mean() {
    const DType dtype = requested(inexact(numeric(true)));
    Lazy means = average(add_up(converted(values_, dtype)));
    return or_empty(converted(std::move(means), dtype), is_inexact(dtype));
  }

  Lazy var() {
    const DType dtype = inexact(numeric(true));
    const Lazy values = converted(values_, accumulator(dtype));
    // The deviations sum to zero, so the mean's own gradient is zero but for rounding. Higher
    // orders still need it.
    Lazy squares = combined(values, reducer_.spread(reducer_.stored(average(add_up(values)))),
                            [](Wire x, Wire mean) {
                              const Wire deviation = x - mean;
                              return (deviation * deviation.with(x.nodes->conjugate(deviation.id)))
                                  .as(component(x.dtype()));
                            });
    Lazy variances = average(add_up(std::move(squares)),
                             has(kExtra) ? std::optional(correction()) : std::nullopt);
    return or_empty(converted(std::move(variances), component(dtype)), true);
  }

  Lazy extreme(Combine how) {
    const DType dtype = native(values_.dtype());
    Lazy best = best_of(how, ranked(how));
    if (!is_time(dtype)) return or_empty(converted(std::move(best), dtype));
    return or_empty(
        mapped(std::move(best), [&](Wire rank) { return ranked_time(rank, how, dtype); }));
  }

  Lazy place_of_extreme(Combine how) {
    const Lazy values = detached(ranked(how));
    const bool packs =
        values.dtype().size <= 4 && product(given_.shape).value_or(INT64_MAX) < kLastPackedPlace;
    Joint result(folding_, lineage_);
    const Wire found = result.add(packs ? packed_best(how, values) : first_of_best(how, values));
    const Wire otherwise = has(kEmpty) ? result.add(empty_value(), i64) : found.like(-1);
    const Wire place =
        packs
            ? ((found & kLastPackedPlace) ^ kLastPackedPlace).unless(found.is(INT64_MIN), otherwise)
            : found.unless(found.is(INT64_MAX), otherwise);
    const bool narrow = product(given_.shape).value_or(0) <= INT32_MAX;
    return std::move(result).finish(
        place.as(narrow ? default_type(i64, lineage_.promotion()) : i64));
  }

  Lazy logsumexp() {
    const DType dtype = real_type(numeric(false), lineage_.promotion());
    const Lazy values = converted(values_, accumulator(dtype));
    const Lazy shift = mapped(best_of(Combine::Max, detached(values)), [](Wire top) {
      return top.unless(!(top.apply(Op::Absolute) < HUGE_VAL), 0);
    });
    Lazy sums = add_up(combined(values, reducer_.spread(shift), shifted_exp));
    return or_empty(converted(combined(std::move(sums), shift,
                                       [](Wire sum, Wire top) { return sum.apply(Op::Log) + top; }),
                              dtype));
  }

  Lazy softmax() {
    const DType dtype = real_type(numeric(false), lineage_.promotion());
    const DType wide = accumulator(dtype);
    const Lazy values = converted(values_, wide);
    const Lazy tops = best_of(Combine::Max, detached(values));
    Lazy sums = add_up(combined(values, reducer_.spread(tops), shifted_exp));

    Joint joint(folding_, lineage_);
    const Wire x = joint.add(given_, wide);
    const auto [top, grouped] = joint.add_apart(reducer_.spread_back(tops), wide);
    const Wire sum = joint.add_apart(reducer_.spread_back(std::move(sums)), wide).first;
    const int counts = joint.nodes.both(grouped, chosen_ ? joint.add(*chosen_).id : -1);
    const Wire share = shifted_exp(x, top) / sum;
    const Wire kept = x.with(joint.nodes.select(counts, share.id, x.like(0).id));
    return converted(std::move(joint).finish(kept), dtype);
  }

 private:
  static Wire shifted_exp(Wire x, Wire top) { return (x - top).apply(Op::Exp); }

  [[nodiscard]] bool has(Parameter parameter) const {
    return parameter < inputs_.size() && !is_absent(inputs_[parameter]);
  }

  /// The data decides the library, unless it has none of its own.
  [[nodiscard]] Lineage common_lineage() const {
    const auto* grouped = std::get_if<Grouped>(&inputs_[kBy]);
    return grouped != nullptr && given_.lineage.priority < 0 &&
                   grouped->lineage.priority > given_.lineage.priority
               ? grouped->lineage
               : given_.lineage;
  }

  /// The truths of `where`, in the data's shape and never void.
  Lazy chosen() {
    Lazy truths = as_array(folding_, std::move(inputs_[kWhere]), "where");
    if (truths.dtype() != boolean)
      fail(ErrorKind::Type, "where= must be bools, but got ", truths.dtype());
    if (truths.rank() > given_.rank())
      fail(ErrorKind::Value, "where= has shape ", truths.shape, ", but the data has ", given_.shape,
           folding_.origins(folding_.parameters_of(truths), folding_.parameters_of(given_)));
    broadcast_to(folding_, truths, given_, "where=");
    truths.void_fill = -1;
    return folding_.filled(std::move(truths));
  }

  /// A softmax reads its data three times, and its gradient more often, so lookups are made once.
  /// An element that takes no part is stored as 0, which keeps a gradient from reaching its inputs.
  void store_scores() {
    Joint joint(folding_, lineage_);
    const auto [score, present] = joint.add_apart(given_, native(given_.dtype()));
    int counts = joint.nodes.both(present, joint.add_apart(reducer_.keys(), i64).second);
    if (chosen_) counts = joint.nodes.both(counts, joint.add(*chosen_).id);
    const int buffer = folding_.add_scratch(score.dtype(), given_.shape, "scores");
    folding_.store(std::move(joint).finish(counts < 0 ? score
                                                      : score.with(joint.nodes.select(
                                                            counts, score.id, score.like(0).id))),
                   buffer);
    const int stored = given_.absorb(folding_.load(buffer, lineage_));
    given_.guards.clear();
    given_ = std::move(given_).computed(stored);
    given_.tidy();
  }

  [[nodiscard]] DType numeric(bool takes_complex) const {
    const DType dtype = native(values_.dtype());
    if (dtype.kind == Kind::Opaque || (is_complex(dtype) && !takes_complex))
      fail(ErrorKind::Type, name_, " is not defined on ", dtype);
    return dtype;
  }

  [[nodiscard]] DType inexact(DType dtype) const {
    return quotient_type(dtype, lineage_.promotion());
  }

  /// The argument `dtype`. Integers carry no gradient.
  DType requested(DType usual) {
    if (!has(kExtra)) return usual;
    const auto* dtype = std::get_if<DType>(&inputs_[kExtra]);
    if (dtype == nullptr)
      fail(ErrorKind::Type, "dtype= needs a dtype, but got ", describe(inputs_[kExtra]));
    if (dtype->kind == Kind::Opaque) fail(ErrorKind::Type, name_, " is not defined on ", *dtype);
    if (!is_inexact(*dtype)) values_ = detached(std::move(values_));
    return native(*dtype);
  }

  Item correction() {
    const DType dtype = promotable(inputs_[kExtra], false).dtype;
    const auto* lazy = std::get_if<Lazy>(&inputs_[kExtra]);
    if (is_complex(dtype) || (lazy != nullptr && lazy->rank() != 0))
      fail(ErrorKind::Type, "correction must be a real number");
    return inputs_[kExtra];
  }

  Item empty_value() {
    const auto* lazy = std::get_if<Lazy>(&inputs_[kEmpty]);
    if (lazy != nullptr ? lazy->rank() != 0 : !std::holds_alternative<Literal>(inputs_[kEmpty]))
      fail(ErrorKind::Value, "empty= must be a scalar, but got ", describe(inputs_[kEmpty]));
    return lazy != nullptr && is_time(lazy->dtype()) && is_time(values_.dtype())
               ? to_unit(*lazy, values_.dtype())
               : inputs_[kEmpty];
  }

  Lazy combined(Lazy a, Lazy b, auto formula) {
    Joint joint(folding_, lineage_);
    const Wire x = joint.add(std::move(a));
    const Wire y = joint.add(std::move(b));
    return std::move(joint).finish(formula(x, y));
  }

  Lazy add_up(Lazy arranged) {
    const DType wide = accumulator(arranged.dtype());
    return reducer_.total(Combine::Add, converted(std::move(arranged), wide), {});
  }

  Lazy best_of(Combine how, Lazy arranged) {
    const Element start = identity(how, arranged.dtype());
    return reducer_.total(how, std::move(arranged), start);
  }

  /// In two passes, the least position that has the best value.
  Lazy first_of_best(Combine how, const Lazy& values) {
    Joint joint(folding_, lineage_);
    const Wire best = joint.add(reducer_.spread(best_of(how, values)));
    const Wire value = joint.add(values);
    const Wire position = joint.add(reducer_.position());
    // If any value is NaN then so is the best.
    const Wire wins =
        is_inexact(value.dtype()) ? value.is(best) | value.apply(Op::IsNan) : value.is(best);
    joint.lazy.present = joint.nodes.both(joint.lazy.present, joint.nodes.settled(wins.id));
    return best_of(Combine::Min, std::move(joint).finish(position));
  }

  /// In one pass, the greatest int64 with a value's merit in its high half, and in its low half the
  /// position, counted down from `kLastPackedPlace`.
  Lazy packed_best(Combine how, const Lazy& values) {
    Joint joint(folding_, lineage_);
    const Wire high = merit(joint.add(values), how).as(i64) << 32;
    const Wire low = joint.add(reducer_.position()) ^ kLastPackedPlace;
    return best_of(Combine::Max, std::move(joint).finish(high | low));
  }

  /// The data as numbers that `how` can compare.
  Lazy ranked(Combine how) {
    if (is_time(values_.dtype()))
      return mapped(values_, [&](Wire time) { return time_rank(time, how); });
    return converted(values_, accumulator(numeric(false)));
  }

  const Lazy& counts() {
    if (!counts_) counts_ = reducer_.count(values_);
    return *counts_;
  }

  /// Each sum over its count less the correction. No elements count as one, to keep gradients
  /// finite.
  Lazy average(Lazy sums, std::optional<Item> correction = {}) {
    const DType dtype = is_inexact(sums.dtype()) ? sums.dtype() : f64;
    Joint joint(folding_, lineage_);
    const Wire sum = joint.add(std::move(sums), dtype);
    const Wire count = joint.add(counts());
    Wire divisor = count.as(component(dtype));
    if (correction)
      divisor =
          (divisor - joint.add(std::move(*correction), component(dtype))).apply(Op::Maximum, 0);
    return std::move(joint).finish(sum / divisor.unless(count.is(0), 1).as(dtype));
  }

  /// Gives totals of no elements the argument `empty`. Without one they stay, or become NaN.
  Lazy or_empty(Lazy totals, bool undefined = false) {
    if (!has(kEmpty) && !undefined) return totals;
    const DType dtype = totals.dtype();
    Joint joint(folding_, lineage_);
    const Wire total = joint.add(std::move(totals));
    const Wire none = joint.add(counts()).is(0);
    const Wire otherwise = has(kEmpty) ? joint.add(empty_value(), dtype)
                                       : total.like(std::numeric_limits<double>::quiet_NaN());
    return std::move(joint).finish(total.unless(none, otherwise));
  }

  Folding& folding_;
  const char* name_;
  std::span<Item> inputs_;
  Lazy given_;
  Lineage lineage_;
  Reducer reducer_;
  std::optional<Lazy> chosen_, counts_;
  Lazy values_;  ///< Arranged, and void where they are left out.
};

}  // namespace

Lazy reduce(Folding& folding, Function function, std::span<Item> inputs) {
  Reduction reduction(folding, function, inputs);
  switch (function) {
    case Function::Sum: return reduction.sum();
    case Function::Mean: return reduction.mean();
    case Function::Var: return reduction.var();
    case Function::Min: return reduction.extreme(Combine::Min);
    case Function::Max: return reduction.extreme(Combine::Max);
    case Function::ArgMin: return reduction.place_of_extreme(Combine::Min);
    case Function::ArgMax: return reduction.place_of_extreme(Combine::Max);
    case Function::LogSumExp: return reduction.logsumexp();
    case Function::Softmax: return reduction.softmax();
    default: internal_error("not a reduction");
  }
}

}  // namespace indexjit
