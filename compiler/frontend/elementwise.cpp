// Folds the elementwise functions that take more than one node.
#include <cmath>

#include "compiler/frontend/arithmetic.h"
#include "compiler/frontend/times.h"

namespace indexjit {
namespace {

/// Whether both nodes exist, and are made in the same way.
bool are_equal(const std::vector<Node>& nodes, int a, int b) {
  if (a < 0 || b < 0) return false;
  std::vector<bool> wanted(nodes.size());
  wanted[a] = wanted[b] = true;
  std::vector<Node> merged = nodes;
  const std::vector<int> ids = merge_equal_nodes(merged, with_inputs(nodes, std::move(wanted)));
  return ids[a] == ids[b];
}

/// The type of a choice between the items. Non-numeric ones must all have the same.
DType common_type(std::span<const Item> items, Promotion rules) {
  const bool torch = rules == Promotion::Torch;
  Promotable common = promotable(items[0], torch);
  for (const Item& item : items.subspan(1)) {
    const Promotable next = promotable(item, torch);
    const bool opaque = common.dtype.kind == Kind::Opaque || next.dtype.kind == Kind::Opaque;
    common = {opaque ? (common.dtype.kind == Kind::Opaque ? common : next).dtype
                     : promote(common, next, rules),
              std::max(common.strength, next.strength)};
  }
  const bool defaults =
      common.strength == Strength::Weak && (is_inexact(common.dtype) || common.dtype == i64);
  return defaults ? default_type(common.dtype, rules) : common.dtype;
}

/// See `Lazy::excess`.
Wire excess_of(Wire real, DType integer) {
  const Wire x = real.as(accumulator(component(real.dtype())));
  const int bits =
      static_cast<int>(std::min(8 * integer.size - (integer.kind == Kind::Int ? 1 : 0), 63U));
  const double end = std::ldexp(1.0, bits);
  const Wire above_lowest = integer.kind == Kind::Int ? x >= -end : x > -1.0;
  const Wire within = above_lowest & (x < end);
  const Wire lowest = x.with(x.nodes->whole(INT64_MIN, i64));
  return lowest.unless(x > 0.0, INT64_MAX).unless(within, 0);
}

bool may_be_nan(const Node& real) {
  return real.op != Op::Constant || !real.bits[0].known() ||
         std::isnan(to_double(from_bits(real.bits[0].value(), 0, real.dtype).low, real.dtype));
}

}  // namespace

Lazy where(Folding& folding, std::span<Item> inputs, bool in_index) {
  // The branches come first in deciding the library.
  std::ranges::rotate(inputs, inputs.begin() + 1);
  const Lineage lineage = lineage_of(inputs);
  const std::span<Item> branches = inputs.first(2);
  if (has_times(branches)) to_common_unit(folding, branches, in_index);
  const DType dtype = common_type(branches, lineage.promotion());
  std::ignore = promotable(inputs[2], false);

  Joint joint(folding, lineage, in_index);
  NodeList& nodes = joint.nodes;
  const Wire truth = joint.add(std::move(inputs[2]), boolean);
  struct Branch {
    int value, present, excess;
  };
  const auto add = [&](Item& item) -> Branch {
    joint.lazy.excess = -1;
    const auto [value, present] = joint.add_apart(std::move(item), dtype);
    return {value.id, present, joint.lazy.excess};
  };
  const Branch yes = add(inputs[0]);
  const Branch no = add(inputs[1]);
  const auto chosen = [&](int a, int b, std::int64_t absent, DType type) {
    if (a < 0 && b < 0) return -1;
    const int usual = nodes.whole(absent, type);
    return nodes.select(nodes.settled(truth.id), a < 0 ? usual : a, b < 0 ? usual : b);
  };
  // If both branches are present alike, as in `where(e > 0, e, 0.2 * e)`, that needs no truth.
  const int present = are_equal(joint.lazy.nodes, yes.present, no.present)
                          ? yes.present
                          : chosen(yes.present, no.present, 1, boolean);
  joint.lazy.present = nodes.both(joint.lazy.present, present);
  joint.lazy.excess = chosen(yes.excess, no.excess, 0, i64);
  return std::move(joint).finish(truth.with(nodes.select(truth.id, yes.value, no.value)));
}

/// Not a minimum of a maximum, so that an element that equals a limit keeps all of its gradient.
Lazy clip(Folding& folding, std::span<Item> inputs, bool in_index) {
  Item& low = inputs[1];
  Item& high = inputs[2];
  if (has_times(inputs)) {
    for (const auto& [limit, op] : {std::pair(&low, Op::Maximum), std::pair(&high, Op::Minimum)}) {
      std::array pair{std::move(inputs[0]), std::move(*limit)};
      inputs[0] = is_absent(pair[1]) ? std::move(pair[0]) : arithmetic(folding, op, pair, in_index);
    }
    return std::get<Lazy>(std::move(inputs[0]));
  }
  std::vector<Item> given;
  std::vector<bool> is_low;
  given.push_back(std::move(inputs[0]));
  const DType own = promotable(given[0], false).dtype;
  for (Item* limit : {&low, &high}) {
    // A number beyond that end of an integer type limits nothing.
    const auto* literal = std::get_if<Literal>(limit);
    const bool idle = literal != nullptr && literal->kind == Kind::Int && is_integer(own) &&
                      !fits(literal->integer, own) && (literal->integer < 0) == (limit == &low);
    if (is_absent(*limit) || idle) continue;
    given.push_back(std::move(*limit));
    is_low.push_back(limit == &low);
  }
  const Lineage lineage = lineage_of(given);
  const DType dtype = common_type(given, lineage.promotion());
  if (is_complex(dtype) || dtype.kind == Kind::Opaque)
    fail(ErrorKind::Type, "clip is not defined on ", dtype);
  Joint joint(folding, lineage, in_index);
  Wire x = joint.add(std::move(given[0]), dtype);
  // A float that had no integer value is clipped like any other that is out of bounds.
  if (joint.lazy.excess >= 0 && dtype == i64) {
    const Wire excess = x.with(std::exchange(joint.lazy.excess, -1));
    x = x.unless(excess.as(boolean), excess);
  }
  for (std::size_t at = 0; at < is_low.size(); ++at) {
    const Wire limit = joint.add(std::move(given[at + 1]), dtype);
    const Wire beyond = is_low[at] ? x < limit : x > limit;
    x = is_real(dtype) ? x.unless(beyond, limit)
                       : x.apply(is_low[at] ? Op::Maximum : Op::Minimum, limit);
    // A choice of its own, since it is mostly the same for all lanes of a vector.
    if (is_real(dtype) && may_be_nan(joint.nodes[limit.id]))
      x = x.unless(limit.apply(Op::IsNan), limit);
  }
  return std::move(joint).finish(x);
}

Item power(Folding& folding, Item base, const Item& exponent, bool in_index) {
  const std::int64_t k = whole_number(exponent, "the exponent of **");
  if (const auto* literal = std::get_if<Literal>(&base)) return power(*literal, k);
  const Lineage lineage = lineage_of({&base, 1});
  DType dtype = promotable(base, false).dtype;
  if (dtype.kind == Kind::Opaque) fail(ErrorKind::Type, "arithmetic is not defined on ", dtype);
  if (dtype == boolean || (in_index && is_integer(dtype))) dtype = i64;
  if (k < 0 && is_integer(dtype))
    fail(ErrorKind::Value, "integers can't be raised to a negative power, but got ", k);
  // One multiplication or division rounds once anyway. More of them are done in the widest type.
  const bool widens = is_inexact(dtype) && (k > 2 || k < -1);
  Joint joint(folding, lineage, in_index);
  Wire square = joint.add(std::move(base), !widens ? dtype : is_complex(dtype) ? c128 : f64);
  // For 0, a one whose gradient is zero.
  const Wire one = square.like(1).apply(Op::Guard, square);
  Wire result = k == 0 ? square.unless(one.as(boolean), one) : one;
  bool first = true;
  for (std::int64_t left = std::abs(k); left > 0; left /= 2) {
    if (left % 2 == 1) result = std::exchange(first, false) ? square : result * square;
    if (left > 1) square = square * square;
  }
  return std::move(joint).finish((k < 0 ? one / result : result).as(dtype));
}

Lazy astype(Folding& folding, Item item, DType dtype, bool in_index) {
  Lazy lazy = as_array(folding, std::move(item), "the operand of astype", in_index);
  const DType from = native(lazy.dtype());
  const DType to = native(dtype);
  if (from == to) return converted(std::move(lazy), to);
  if (is_time(from) && is_time(to)) return to_unit(std::move(lazy), to);
  NodeList nodes = lazy.list();
  Wire x{&nodes, lazy.root};
  if ((is_time(from) && to == i64) || (is_time(to) && is_integer(from)))
    return std::move(lazy).computed((is_time(to) ? x.as(i64) : x).bits_as(to).id);
  for (const DType each : {from, to}) {
    if (each.kind == Kind::Opaque && !is_float8(each))
      fail(ErrorKind::Type, "cannot cast ", from, " to ", to);
  }
  if (is_float8(from)) x = x.as(f32);
  const bool truncates = is_inexact(x.dtype()) && !is_inexact(to) && !is_float8(to);
  if (truncates) x = x.apply(Op::Detach);
  const bool may_exceed = truncates && in_index && is_integer(to);
  if (!is_integer(to) || may_exceed) lazy.excess = may_exceed ? excess_of(x, to).id : -1;
  const int value = is_float8(to) ? x.as(to).id : lazy.converted(x.id, to);
  Lazy result = std::move(lazy).computed(value);
  result.excess_shows = may_exceed && to == i64;
  result.terms = 0;
  return result;
}

}  // namespace indexjit
