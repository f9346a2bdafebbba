#include "compiler/frontend/times.h"

namespace indexjit {
namespace {

constexpr int kMonths = 1, kWeeks = 2, kDays = 3;
constexpr int kGeneric = std::ssize(kTimeUnits) - 1;
/// How many of the next unit each one has. Months have no fixed number of weeks.
constexpr std::array<std::int64_t, kGeneric - 1> kSteps{12,   0,    7,    24,   60,   60,
                                                        1000, 1000, 1000, 1000, 1000, 1000};

Wire floored(Wire x, std::int64_t divisor) { return x.apply(Op::FloorDivide, divisor); }

/// The first day of a month, both counted from 1970. Years that start in March end in their leap
/// day.
Wire first_day(Wire month) {
  constexpr std::int64_t kMonthsBefore = 1970 * 12 - 2;
  constexpr std::int64_t kDaysBefore = 719468;
  const Wire since_march = month + kMonthsBefore;
  const Wire year = floored(since_march, 12);
  const Wire within = floored((since_march - year * 12) * 153 + 2, 5);
  return year * 365 + floored(year, 4) - floored(year, 100) + floored(year, 400) + within -
         kDaysBefore;
}

}  // namespace

bool has_times(std::span<const Item> items) {
  return std::ranges::any_of(items, [](const Item& item) {
    const auto* lazy = std::get_if<Lazy>(&item);
    return lazy != nullptr && is_time(lazy->dtype());
  });
}

Lazy to_unit(Lazy lazy, DType to) {
  const DType from = lazy.dtype();
  if (from == to) return lazy;
  const int last = time_unit(to);
  int unit = time_unit(from) == kGeneric ? last : time_unit(from);
  const bool leaves_months = unit <= kMonths && last > kMonths;
  std::int64_t factor = 1;
  bool possible = is_duration(from) == is_duration(to) && unit <= last && last != kGeneric &&
                  !(leaves_months && (is_duration(from) || last == kWeeks));
  NodeList nodes = lazy.list();
  const Wire count = Wire{&nodes, lazy.root}.bits_as(i64);
  Wire converted = count;
  if (leaves_months) {
    converted = first_day(unit == kMonths ? count : count * 12);
    unit = kDays;
  }
  for (; possible && unit < last; ++unit)
    possible = !__builtin_mul_overflow(factor, kSteps[unit], &factor);
  if (!possible) fail(ErrorKind::Type, "cannot convert ", from, " to ", to, " exactly");
  return std::move(lazy).computed(
      (converted * factor).unless(count.is(kNotATime), count).bits_as(to).id);
}

void to_common_unit(Folding& folding, std::span<Item> items, bool in_index) {
  const DType first = promotable(items[0], false).dtype;
  const DType second = promotable(items.back(), false).dtype;
  if (!is_time(first) || !is_time(second) || is_duration(first) != is_duration(second))
    fail(ErrorKind::Type, "there is no common type for ", first, " and ", second);
  const auto [coarse, fine] = std::minmax({time_unit(first), time_unit(second)});
  const int unit = fine == kGeneric ? coarse : fine == kWeeks && coarse <= kMonths ? kDays : fine;
  for (Item& item : items)
    item = to_unit(folding.settle(std::get<Lazy>(std::move(item)), in_index),
                   time_type(unit, is_duration(first)));
}

// One less, NaT wraps around to the highest.
Wire time_rank(Wire time, Combine how) {
  return how == Combine::Max ? time.bits_as(i64) - 1 : time.bits_as(i64);
}

Wire ranked_time(Wire rank, Combine how, DType dtype) {
  return (how == Combine::Max ? rank + 1 : rank).bits_as(dtype);
}

Lazy operate_on_times(Folding& folding, Op op, std::span<Item> inputs, bool in_index) {
  to_common_unit(folding, inputs, in_index);
  Joint joint(folding, lineage_of(inputs), in_index);
  const Wire a = joint.add(std::get<Lazy>(std::move(inputs[0])));
  const Wire x = a.bits_as(i64);
  if (op == Op::IsNan) return std::move(joint).finish(x.is(kNotATime));
  const Wire b = joint.add(std::get<Lazy>(std::move(inputs[1])));
  if (row_of(op).yield != Yield::Truth) {
    const Combine how = op == Op::Maximum ? Combine::Max : Combine::Min;
    return std::move(joint).finish(
        ranked_time(time_rank(a, how).apply(op, time_rank(b, how)), how, a.dtype()));
  }
  const Wire y = b.bits_as(i64);
  const Wire missing = x.apply(Op::Minimum, y).is(kNotATime);
  return std::move(joint).finish(x.apply(op, y).unless(missing, op == Op::NotEqual ? 1 : 0));
}

}  // namespace indexjit
