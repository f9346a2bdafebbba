#include "compiler/ir/operations.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/node_list.h"

namespace indexjit {
namespace {

// Gradients of complex numbers follow PyTorch: the upstream times the conjugate of the slope.

int same_operation(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.apply(nodes[self].op, upstream);
}

int cast_back(NodeList& nodes, int self, int /*input*/, int upstream) {
  return nodes.cast(upstream, nodes[nodes[self].a].dtype);
}

int of_sum(NodeList& /*nodes*/, int /*self*/, int /*input*/, int upstream) { return upstream; }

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

/// `//` and `%` by a constant power of two are a shift and a mask.
int without_division(NodeList& nodes, int self) {
  const Node division = nodes[self];
  const Node& divisor = nodes[division.b];
  if (divisor.op != Op::Constant || !divisor.bits[0].known()) return self;
  const std::uint64_t value = from_bits(divisor.bits[0].value(), 0, division.dtype).low;
  if (!std::has_single_bit(value) || static_cast<std::int64_t>(value) < 0) return self;
  const bool quotient = division.op == Op::FloorDivide;
  return nodes.apply(
      quotient ? Op::ShiftRight : Op::BitAnd, division.a,
      nodes.constant({quotient ? std::countr_zero(value) : value - 1}, division.dtype));
}

constexpr std::int64_t kDivisionCost = 2000;

// clang-format off
constexpr OpRow kOperations[] = {
    {.op = Op::Constant, .name = "constant", .elementwise = false, .inputs = 0},
    {.op = Op::Load, .name = "load", .elementwise = false, .inputs = 0},
    {.op = Op::Coordinate, .name = "coordinate", .elementwise = false, .inputs = 0},
    {.op = Op::Lookup, .name = "lookup", .elementwise = false, .inputs = 1},
    {.op = Op::Guard, .name = "guard", .elementwise = false, .symbol = "unless void"},
    {.op = Op::Fill, .name = "fill", .elementwise = false, .symbol = "or, if void,"},
    {.op = Op::Cast, .name = "cast", .elementwise = false, .inputs = 1, .derivative = cast_back},
    {.op = Op::Negate, .name = "negate", .inputs = 1, .symbol = "-", .typing = Typing::Signed,
     .derivative = same_operation},
    {.op = Op::Conjugate, .name = "conjugate", .inputs = 1, .derivative = same_operation},
    {.op = Op::Add, .name = "add", .symbol = "+", .precedence = 1, .typing = Typing::Promoted,
     .derivative = of_sum},
    {.op = Op::Subtract, .name = "subtract", .symbol = "-", .precedence = 1,
     .typing = Typing::Signed, .derivative = of_difference},
    {.op = Op::Multiply, .name = "multiply", .symbol = "*", .precedence = 2,
     .typing = Typing::Promoted, .derivative = of_product},
    {.op = Op::Divide, .name = "divide", .symbol = "/", .precedence = 2, .typing = Typing::Inexact,
     .derivative = of_quotient},
    {.op = Op::FloorDivide, .name = "floor_divide", .symbol = "//", .precedence = 2,
     .typing = Typing::Whole, .cost = kDivisionCost, .divides = true, .expand = without_division},
    {.op = Op::Modulo, .name = "modulo", .symbol = "%", .precedence = 2, .typing = Typing::Whole,
     .cost = kDivisionCost, .divides = true, .expand = without_division},
    {.op = Op::ShiftRight, .name = "shift_right", .symbol = ">>"},
    {.op = Op::BitAnd, .name = "bit_and", .symbol = "&"},
    {.op = Op::Minimum, .name = "minimum"},
    {.op = Op::Maximum, .name = "maximum"},
};
// clang-format on
static_assert(is_indexed_by(kOperations, &OpRow::op));

}  // namespace

std::span<const OpRow> operations() { return kOperations; }

const OpRow* find_operator(std::string_view symbol, int inputs) {
  const auto* row = std::ranges::find_if(kOperations, [&](const OpRow& each) {
    return each.typing != Typing::Given && each.inputs == inputs && each.symbol != nullptr &&
           each.symbol == symbol;
  });
  return row != std::end(kOperations) ? row : nullptr;
}

}  // namespace indexjit
