#include "compiler/ir/print.h"

#include <sstream>

#include "compiler/ir/error.h"
#include "compiler/ir/numbers.h"

namespace indexjit {
namespace {

std::string print_form(const Form& form) {
  std::string sum = form.constant.is(0) ? "" : to_text(form.constant);
  const auto add = [&](const char* prefix, const Term& term) {
    sum += text(sum.empty() ? "" : " + ", term.coefficient, "*", prefix, term.id);
  };
  for (const Term& term : form.axes) add("p", term);
  for (const Term& term : form.lookups) add("t", term);
  return sum.empty() ? "0" : sum;
}

std::string print_constant(const Node& node) {
  if (!node.bits[0].known()) return to_text(node.bits[0]);
  if (node.dtype.kind == Kind::Opaque) return "0";
  const Element element = from_bits(node.bits[0].value(), node.bits[1].value(), node.dtype);
  if (node.dtype.kind == Kind::Int) return to_text(static_cast<std::int64_t>(element.low));
  if (!is_inexact(node.dtype)) return to_text(element.low);
  std::ostringstream out;
  out << to_double(element.low, component(node.dtype));
  if (is_complex(node.dtype)) {
    out << std::showpos << to_double(element.high, component(node.dtype)) << 'j';
  }
  return out.str();
}

std::string print_node(const Node& node, std::span<const std::string> names) {
  const auto binary = [&](const char* symbol) { return text("t", node.a, symbol, "t", node.b); };
  switch (node.op) {
    case Op::Constant: return print_constant(node);
    case Op::Load: return text(names[node.operand.value()], "[", print_form(node.form), "]");
    case Op::Coordinate: return print_form(node.form);
    case Op::Lookup:
      return text("lookup(t", node.a, " < ", node.bound, ", ",
                  node.proven ? "always in bounds" : to_text(node.mode), ")");
    case Op::Guard: return binary(" unless void ");
    case Op::Fill: return binary(" or, if void, ");
    case Op::Cast: return text("cast(t", node.a, ")");
    case Op::Negate: return text("-t", node.a);
    case Op::Conjugate: return text("conjugate(t", node.a, ")");
    case Op::Add: return binary(" + ");
    case Op::Subtract: return binary(" - ");
    case Op::Multiply: return binary(" * ");
    case Op::Divide: return binary(" / ");
    case Op::FloorDivide: return binary(" // ");
    case Op::Modulo: return binary(" % ");
    case Op::ShiftRight: return binary(" >> ");
    case Op::BitAnd: return binary(" & ");
  }
  return {};
}

std::string print_action(const Statement& s, std::span<const std::string> names) {
  if (s.combine == Combine::Check) return "check";
  if (s.combine == Combine::Count) return "count";
  constexpr std::array kSymbols{"=", "+=", "*=", "min=", "max="};
  return text(names[s.destination.operand.value()], "[",
              s.compacts ? text(s.compact_stride, "*kept + ") : "", print_form(s.destination.form),
              "] ", kSymbols[static_cast<int>(s.combine) - static_cast<int>(Combine::Set)], " t",
              s.value);
}

}  // namespace

std::string_view to_text(Mode mode) {
  constexpr std::array kNames{"raise", "wrap", "clip", "fill"};
  return kNames[static_cast<int>(mode)];
}

std::string print(const Statement& statement, std::span<const std::string> names) {
  std::string out = "  for";
  for (int axis = 0; axis < statement.rank(); ++axis) {
    out += text(axis == 0 ? " p" : ", p", axis, " < ", statement.extents[axis]);
  }
  out += ":\n";
  for (std::size_t id = 0; id < statement.nodes.size(); ++id) {
    const Node& node = statement.nodes[id];
    out += text("    t", id, ": ", node.dtype, " = ", print_node(node, names), "\n");
  }
  const std::string guard = statement.condition < 0 ? "" : text("if t", statement.condition, ": ");
  return text(out, "    ", guard, print_action(statement, names), "\n");
}

}  // namespace indexjit
