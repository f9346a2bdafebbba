#include "compiler/ir/operations.h"

#include <algorithm>

#include "compiler/ir/expansions.h"
#include "compiler/ir/wire.h"

namespace indexjit {
namespace {

// Gradients of complex numbers follow PyTorch: the upstream times the conjugate of the slope.

int same_operation(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.apply(nodes[self].op, upstream);
}

int cast_back(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.cast(upstream, nodes[nodes[self].a].dtype);
}

int unchanged(NodeList& /*nodes*/, int /*self*/, int /*input*/, int upstream) { return upstream; }

int of_step(NodeList& nodes, int self, int /*input*/, int /*upstream*/) {
  return nodes.whole(0, nodes.type_of(self));
}

int of_difference(NodeList& nodes, int /*self*/, int input, int upstream) {
  return input == 0 ? upstream : nodes.apply(Op::Negate, upstream);
}

int of_product(NodeList& nodes, int self, int input, int upstream) {
  return nodes.apply(Op::Multiply, upstream,
                     nodes.conjugate(input == 0 ? nodes[self].b : nodes[self].a));
}

int of_quotient(NodeList& nodes, int self, int input, int upstream) {
  const int divisor = nodes[self].b;
  if (input == 0) return nodes.apply(Op::Divide, upstream, nodes.conjugate(divisor));
  const int slope = nodes.conjugate(nodes.apply(Op::Divide, self, divisor));
  return nodes.apply(Op::Multiply, nodes.apply(Op::Negate, upstream), slope);
}

int of_modulo(NodeList& nodes, int self, int input, int upstream) {
  if (input == 0) return upstream;
  const int quotient = nodes.apply(Op::RealFloorDivide, nodes[self].a, nodes[self].b);
  return (-Wire{&nodes, upstream} * Wire{&nodes, quotient}).id;
}

int of_absolute(NodeList& nodes, int self, int /*input*/, int upstream) {
  const Wire x{&nodes, nodes[self].a};
  const Wire g = x.with(upstream).as(x.dtype());
  const Wire turned =
      is_complex(x.dtype()) ? x / x.with(self).as(x.dtype()) * g : g.unless(x < 0, -g);
  return turned.unless(x.is(0), 0).id;
}

int of_sqrt(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.apply(Op::Divide, upstream, nodes.apply(Op::Add, self, self));
}

int of_exp(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.apply(Op::Multiply, upstream, self);
}

int of_log(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.apply(Op::Divide, upstream, nodes[self].a);
}

int of_extreme(NodeList& nodes, int self, int /*input*/, int upstream) {
  const Wire g{&nodes, upstream};
  const Wire tie = g.with(nodes.same(nodes[self].a, nodes[self].b));
  return g.unless(tie, g * 0.5).id;
}

int is_the_extreme(NodeList& nodes, int self, int input) {
  return nodes.same(self, input == 0 ? nodes[self].a : nodes[self].b);
}

int is_chosen(NodeList& nodes, int self, int input) {
  return input == 0 ? nodes[self].c : nodes.negation(nodes[self].c);
}

constexpr std::int64_t kDivisionCost = 2000;
constexpr std::int64_t kHighProductCost = 600;
constexpr std::int64_t kRemainderCost = 5000;

// As Python's.
enum Precedence : std::uint8_t { kComparison = 1, kOr, kXor, kAnd, kShift, kSum, kProduct };

// clang-format off
constexpr OpRow kOperations[] = {
    {.op = Op::Constant, .name = "constant", .elementwise = false, .inputs = 0},
    {.op = Op::Load, .name = "load", .elementwise = false, .inputs = 0},
    {.op = Op::Coordinate, .name = "coordinate", .elementwise = false, .inputs = 0},
    {.op = Op::Lookup, .name = "lookup", .elementwise = false, .inputs = 1},
    {.op = Op::Segment, .name = "segment", .elementwise = false, .voids = true, .cost = 300},
    {.op = Op::Guard, .name = "guard", .elementwise = false, .symbol = "unless void"},
    {.op = Op::When, .name = "when", .elementwise = false, .symbol = "if", .voids = true},
    {.op = Op::Fill, .name = "fill", .elementwise = false, .symbol = "or, if void,"},
    {.op = Op::Select, .name = "select", .elementwise = false, .inputs = 3,
     .derivative = unchanged, .gate = is_chosen},
    {.op = Op::Detach, .name = "detach", .inputs = 1, .expand = expand_detach},
    {.op = Op::Cast, .name = "cast", .elementwise = false, .inputs = 1, .derivative = cast_back,
     .expand = expand_cast},
    {.op = Op::Bitcast, .name = "bitcast", .elementwise = false, .inputs = 1},
    {.op = Op::Negate, .name = "negate", .inputs = 1, .symbol = "-", .typing = Typing::Signed,
     .derivative = same_operation},
    {.op = Op::Invert, .name = "invert", .inputs = 1, .symbol = "~", .typing = Typing::Bits,
     .expand = expand_invert},
    {.op = Op::Conjugate, .name = "conjugate", .inputs = 1, .derivative = same_operation},
    {.op = Op::Imaginary, .name = "imaginary", .inputs = 1, .yield = Yield::Component},
    {.op = Op::Absolute, .name = "abs", .inputs = 1, .typing = Typing::Promoted,
     .yield = Yield::Component, .derivative = of_absolute, .expand = expand_absolute},
    {.op = Op::IsNan, .name = "isnan", .inputs = 1, .typing = Typing::Compared,
     .yield = Yield::Truth, .expand = expand_is_nan},
    {.op = Op::Floor, .name = "floor", .inputs = 1, .typing = Typing::Whole, .derivative = of_step},
    {.op = Op::Ceil, .name = "ceil", .inputs = 1, .typing = Typing::Whole, .derivative = of_step,
     .expand = expand_ceil},
    {.op = Op::Round, .name = "round", .inputs = 1, .typing = Typing::Whole, .derivative = of_step},
    {.op = Op::Sqrt, .name = "sqrt", .inputs = 1, .typing = Typing::Real, .cost = 250,
     .derivative = of_sqrt},
    {.op = Op::Exp, .name = "exp", .inputs = 1, .typing = Typing::Real, .derivative = of_exp,
     .expand = expand_exp},
    {.op = Op::Log, .name = "log", .inputs = 1, .typing = Typing::Real, .derivative = of_log,
     .expand = expand_log},
    {.op = Op::Add, .name = "add", .symbol = "+", .precedence = kSum, .typing = Typing::Promoted,
     .derivative = unchanged},
    {.op = Op::Subtract, .name = "subtract", .symbol = "-", .precedence = kSum,
     .typing = Typing::Signed, .derivative = of_difference},
    {.op = Op::Multiply, .name = "multiply", .symbol = "*", .precedence = kProduct,
     .typing = Typing::Promoted, .derivative = of_product},
    {.op = Op::Divide, .name = "divide", .symbol = "/", .precedence = kProduct,
     .typing = Typing::Inexact, .derivative = of_quotient},
    {.op = Op::FloorDivide, .name = "floor_divide", .symbol = "//", .precedence = kProduct,
     .typing = Typing::Floored, .cost = kDivisionCost, .divides = true, .expand = expand_division},
    {.op = Op::Modulo, .name = "modulo", .symbol = "%", .precedence = kProduct,
     .typing = Typing::Floored, .cost = kDivisionCost, .divides = true, .expand = expand_division},
    {.op = Op::MultiplyHigh, .name = "multiply_high", .cost = kHighProductCost, .divides = true},
    {.op = Op::RealFloorDivide, .name = "real_floor_divide", .symbol = "//", .derivative = of_step,
     .expand = expand_real_division},
    {.op = Op::RealModulo, .name = "real_modulo", .symbol = "%", .derivative = of_modulo,
     .expand = expand_real_division},
    {.op = Op::Remainder, .name = "remainder", .cost = kRemainderCost},
    {.op = Op::ShiftLeft, .name = "shift_left", .symbol = "<<", .precedence = kShift,
     .typing = Typing::Shifted},
    {.op = Op::ShiftRight, .name = "shift_right", .symbol = ">>", .precedence = kShift,
     .typing = Typing::Shifted},
    {.op = Op::BitAnd, .name = "bit_and", .symbol = "&", .precedence = kAnd, .typing = Typing::Bits},
    {.op = Op::BitOr, .name = "bit_or", .symbol = "|", .precedence = kOr, .typing = Typing::Bits},
    {.op = Op::BitXor, .name = "bit_xor", .symbol = "^", .precedence = kXor, .typing = Typing::Bits},
    {.op = Op::Minimum, .name = "minimum", .typing = Typing::Ordered, .derivative = of_extreme,
     .gate = is_the_extreme},
    {.op = Op::Maximum, .name = "maximum", .typing = Typing::Ordered, .derivative = of_extreme,
     .gate = is_the_extreme},
    {.op = Op::Less, .name = "less", .symbol = "<", .precedence = kComparison,
     .typing = Typing::Ordered, .yield = Yield::Truth},
    {.op = Op::LessEqual, .name = "less_equal", .symbol = "<=", .precedence = kComparison,
     .typing = Typing::Ordered, .yield = Yield::Truth},
    {.op = Op::Greater, .name = "greater", .symbol = ">", .precedence = kComparison,
     .typing = Typing::Ordered, .yield = Yield::Truth, .expand = expand_comparison},
    {.op = Op::GreaterEqual, .name = "greater_equal", .symbol = ">=", .precedence = kComparison,
     .typing = Typing::Ordered, .yield = Yield::Truth, .expand = expand_comparison},
    {.op = Op::Equal, .name = "equal", .symbol = "==", .precedence = kComparison,
     .typing = Typing::Compared, .yield = Yield::Truth},
    {.op = Op::NotEqual, .name = "not_equal", .symbol = "!=", .precedence = kComparison,
     .typing = Typing::Compared, .yield = Yield::Truth, .expand = expand_comparison},
};
// clang-format on
static_assert(is_indexed_by(kOperations, &OpRow::op));

const OpRow* find_written(auto matches) {
  const auto* row = std::ranges::find_if(kOperations, [&](const OpRow& each) {
    return each.typing != Typing::Given && matches(each);
  });
  return row != std::end(kOperations) ? row : nullptr;
}

}  // namespace

std::span<const OpRow> operations() { return kOperations; }

const OpRow* find_operator(std::string_view symbol, int inputs) {
  return find_written([&](const OpRow& row) {
    return row.inputs == inputs && row.symbol != nullptr && row.symbol == symbol;
  });
}

const OpRow* find_operation(std::string_view name) {
  return find_written([&](const OpRow& row) { return row.symbol == nullptr && row.name == name; });
}

}  // namespace indexjit
