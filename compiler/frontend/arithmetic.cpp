// Folds the rows of the table of operations.
#include "compiler/frontend/arithmetic.h"

#include "compiler/frontend/times.h"

namespace indexjit {
namespace {

const char* spelled(const OpRow& row) { return row.symbol != nullptr ? row.symbol : row.name; }

DType input_type(const OpRow& row, Promotable a, Promotable b, Promotion rules, bool in_index) {
  const Typing typing = row.typing;
  const bool whole = !is_inexact(a.dtype) && !is_inexact(b.dtype);
  const bool takes_complex = typing == Typing::Promoted || typing == Typing::Signed ||
                             typing == Typing::Inexact || typing == Typing::Compared;
  for (const DType each : {a.dtype, b.dtype}) {
    if (each.kind == Kind::Opaque) fail(ErrorKind::Type, "arithmetic is not defined on ", each);
    if (is_complex(each) && !takes_complex)
      fail(ErrorKind::Type, spelled(row), " is not defined on ", each);
  }
  if (typing == Typing::Real) return real_type(a.dtype, rules);
  if (typing == Typing::Inexact && whole)
    return quotient_type(rules == Promotion::Jax64 ? promote(a, b, rules) : i64, rules);
  const bool counts = typing == Typing::Floored || typing == Typing::Shifted;
  if (a.dtype == boolean && b.dtype == boolean) {
    if (typing == Typing::Signed) fail(ErrorKind::Type, spelled(row), " is not defined on bool");
    return counts ? i8 : boolean;
  }
  // An index is widened for the operations that could overflow.
  const bool grows = counts || typing == Typing::Signed || typing == Typing::Promoted;
  if (in_index && whole && grows) return i64;
  const DType dtype = promote(a, b, rules);
  if (is_inexact(dtype) && (typing == Typing::Shifted || typing == Typing::Bits))
    fail(ErrorKind::Type, spelled(row), " needs integers or bools, but got ", a.dtype,
         row.inputs == 2 ? text(" and ", b.dtype) : "");
  return dtype;
}

std::optional<Int> known_value(const Item& item) {
  const auto* literal = std::get_if<Literal>(&item);
  if (literal == nullptr) return std::get<Lazy>(item).known;
  return literal->kind == Kind::Int ? std::optional<Int>(literal->saturated()) : std::nullopt;
}

std::optional<Int> known_result(Op op, const std::optional<Int>& a, const std::optional<Int>& b) {
  if (!a || !b) return std::nullopt;
  switch (op) {
    case Op::Negate: return -*a;
    case Op::Add: return *a + *b;
    case Op::Subtract: return *a - *b;
    case Op::Multiply: return *a * *b;
    case Op::FloorDivide: return floor_divide(*a, *b);
    case Op::Modulo: return (*a - floor_divide(*a, *b) * *b) * (1 - equal(*b, 0));
    case Op::Minimum: return min(*a, *b);
    case Op::Maximum: return max(*a, *b);
    default: return std::nullopt;  // It can't bound a slice.
  }
}

bool is_nonzero_constant(const Node& node) {
  return node.op == Op::Constant && node.bits[0].known() && !node.bits[0].is(0);
}

/// Whether it is an index plus or minus a small number, which leaves one that is far out of bounds
/// so.
bool keeps_excess_in_sight(Op op, std::span<const Item> inputs) {
  const auto* index = std::get_if<Lazy>(inputs.data());
  const auto* step = std::get_if<Literal>(&inputs.back());
  return (op == Op::Add || op == Op::Subtract) && index != nullptr && index->excess_shows &&
         index->terms < 8 && step != nullptr && step->kind == Kind::Int && fits(step->integer, i32);
}

/// Integers compare by their values, also where no type holds both. Empty for other operands.
std::optional<Lazy> compare_integers(Folding& folding, Op op, std::span<Item> inputs,
                                     bool in_index) {
  const auto dtype = [&](int side) { return promotable(inputs[side], false).dtype; };
  if (!is_integer(dtype(0)) || !is_integer(dtype(1))) return std::nullopt;
  // The result if the operand on that side is the lesser.
  const auto if_lesser = [&](int side) {
    return compute(op, Literal{.integer = side}, Literal{.integer = 1 - side}, Mode::Raise).integer;
  };
  for (const int side : {0, 1}) {
    const auto* literal = std::get_if<Literal>(&inputs[side]);
    const bool signs_differ = std::holds_alternative<Lazy>(inputs[side]) &&
                              std::holds_alternative<Lazy>(inputs[1 - side]) &&
                              dtype(side).kind == Kind::Int && dtype(1 - side) == u64;
    if (!signs_differ && (literal == nullptr || fits(literal->integer, dtype(1 - side)))) continue;
    Joint joint(folding, lineage_of(inputs), in_index);
    const Wire other = joint.add(std::get<Lazy>(std::move(inputs[1 - side])));
    const auto truth = [&](int lesser) {
      return joint.nodes.whole(static_cast<std::int64_t>(if_lesser(lesser)), boolean);
    };
    if (literal != nullptr) {
      const Wire always = other.with(truth(literal->integer < 0 ? side : 1 - side));
      return std::move(joint).finish(always.apply(Op::Guard, other));
    }
    const Wire own = joint.add(std::move(inputs[side]), i64);
    const Wire unsigned_result =
        side == 0 ? own.as(u64).apply(op, other) : other.apply(op, own.as(u64));
    return std::move(joint).finish(unsigned_result.unless(own < 0, own.with(truth(side))));
  }
  return std::nullopt;
}

Lazy operate(Folding& folding, Op op, std::span<Item> inputs, bool in_index) {
  const Lineage lineage = lineage_of(inputs);
  const bool torch = lineage.torch();
  const Promotable left = promotable(inputs[0], torch && inputs.size() == 2);
  const Promotable right = promotable(inputs.back(), torch && inputs.size() == 2);
  const DType dtype = input_type(row_of(op), left, right, lineage.promotion(), in_index);
  if (row_of(op).typing == Typing::Floored && is_real(dtype))
    op = op == Op::Modulo ? Op::RealModulo : Op::RealFloorDivide;
  // PyTorch scales halves without first rounding the scale to a half, if that is a Python number,
  // or a tensor without axes on the right.
  const bool scales = (op == Op::Multiply || op == Op::Divide) &&
                      (left.strength == Strength::Weak || right.strength != Strength::Array);
  const DType working = torch && scales ? accumulator(dtype) : dtype;
  const std::optional<Int> known =
      is_integer(dtype) ? known_result(op, known_value(inputs[0]), known_value(inputs.back()))
                        : std::nullopt;
  const bool excess_shows = keeps_excess_in_sight(op, inputs);

  Joint joint(folding, lineage, in_index);
  NodeList& nodes = joint.nodes;
  const int a = joint.add(std::move(inputs[0]), working).id;
  int b = inputs.size() == 2 ? joint.add(std::move(inputs[1]), working).id : -1;
  const bool raises =
      row_of(op).divides && lineage.rules.mode == Mode::Raise && !is_nonzero_constant(nodes[b]);
  if (raises) b = nodes.when(b, joint.lazy.present);
  int value = row_of(op).typing == Typing::Whole && !is_real(dtype) ? a : nodes.apply(op, a, b);
  if (raises) {
    joint.lazy.nodes[value].mode = Mode::Raise;
    folding.add_check(joint.lazy, joint.lazy.shape, 0, -1);
  }
  if (working != dtype) value = joint.lazy.converted(value, dtype);
  Lazy result = std::move(joint).finish({&nodes, value});
  result.known = known;
  result.excess_shows = excess_shows;
  if (!is_integer(result.dtype())) result.excess = -1;
  return result;
}

/// The mode of a plan whose arithmetic involves no array: that of its first chain.
Mode first_mode(const Source& source) {
  for (const Token& token : source.postfix) {
    if (token.type == Token::Type::At) return token.rules().mode;
  }
  return Mode::Raise;
}

}  // namespace

Item arithmetic(Folding& folding, Op op, std::span<Item> inputs, bool in_index) {
  const OpRow& row = row_of(op);
  const auto* left = std::get_if<Literal>(inputs.data());
  const auto* right = std::get_if<Literal>(&inputs.back());
  if (left != nullptr && right != nullptr && row.symbol != nullptr)
    return compute(op, *left, *right, first_mode(folding.source));
  const bool orders = row.typing == Typing::Ordered || row.typing == Typing::Compared;
  if (orders && has_times(inputs)) return operate_on_times(folding, op, inputs, in_index);
  if (row.yield == Yield::Truth && row.inputs == 2) {
    if (std::optional<Lazy> exact = compare_integers(folding, op, inputs, in_index))
      return std::move(*exact);
  }
  Lazy result = operate(folding, op, inputs, in_index);
  // Formulas are walked by recursion, so a very long one can't bound a slice.
  if (++result.terms > kMaxLinks && result.known && !result.known->known()) result.known.reset();
  return result;
}

}  // namespace indexjit
