#include "compiler/ir/print.h"

#include <map>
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
  const OpRow& row = row_of(node.op);
  if (node.op == Op::Constant) return print_constant(node);
  if (node.op == Op::Load)
    return text(names[node.operand.value()], "[", print_form(node.form), "]");
  if (node.op == Op::Coordinate) return print_form(node.form);
  if (node.op == Op::Lookup) {
    return text("lookup(t", node.a, " < ", node.bound, ", ",
                node.proven ? "always in bounds" : to_text(node.mode), ")");
  }
  if (node.op == Op::Segment)
    return text("segment(t", node.a, " among ", node.bound, " from t", node.b, ")");
  if (node.op == Op::Select) return text("t", node.a, " if t", node.c, " else t", node.b);
  if (row.symbol == nullptr) {
    return text(row.name, "(t", node.a, row.inputs == 2 ? text(", t", node.b) : "", ")");
  }
  return row.inputs == 2 ? text("t", node.a, " ", row.symbol, " t", node.b)
                         : text(row.symbol, "t", node.a);
}

std::string print_finish(const Store& store) {
  if (store.finish == Finish::None) return "";
  return text(store.finish == Finish::Average ? ", over the segment's length" : "", ", or ",
              print_constant({.dtype = store.destination.dtype, .bits = {store.empty_bits, 0}}),
              " for an empty segment");
}

std::string print_store(const Store& store, std::span<const std::string> names) {
  const CombineRow& row = row_of(store.combine);
  const std::string guard = store.condition < 0 ? "" : text("if t", store.condition, ": ");
  if (row.symbol == nullptr) return text("    ", guard, row.name, "\n");
  const std::string& name = names[store.buffer()];
  if (store.listing == Listing::Scan) return text("    ", name, " = its running totals\n");
  if (store.listing == Listing::Sort)
    return text("    ", name, " = the points, sorted by ", print_form(store.destination.form),
                "\n");
  return text(
      "    ", guard, name, "[", store.count >= 0 ? text(store.compact_stride, "*kept + ") : "",
      print_form(store.destination.form), "] ", row.symbol, " t", store.value,
      store.start == Start::Zero       ? ", from zero"
      : store.start == Start::Identity ? ", from the identity"
                                       : "",
      print_finish(store),
      store.rounded.size != 0 ? text(", stored as ", store.rounded, " at half that offset") : "",
      "\n");
}

/// Leaves out the nodes that are not `shown`.
std::string print_loops(const Shape& extents, const std::vector<Node>& nodes,
                        const std::vector<bool>& shown, std::span<const std::string> names) {
  std::string out = extents.empty() ? "  once" : "  for";
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    out += text(axis == 0 ? " p" : ", p", axis, " < ", extents[axis]);
  }
  out += ":\n";
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (shown[id])
      out += text("    t", id, ": ", nodes[id].dtype, " = ", print_node(nodes[id], names), "\n");
  }
  return out;
}

}  // namespace

std::string_view to_text(Mode mode) {
  constexpr std::array kNames{"raise", "wrap", "clip", "fill"};
  return kNames[static_cast<int>(mode)];
}

std::string print(const Statement& s, std::span<const std::string> names) {
  const Store store{.combine = s.combine,
                    .destination = s.destination,
                    .value = s.value,
                    .condition = s.condition,
                    .count = s.compacts ? 0 : -1,
                    .compact_stride = s.compact_stride,
                    .listing = s.listing,
                    .start = s.start,
                    .finish = s.finish,
                    .empty_bits = s.empty_bits,
                    .rounded = s.rounded};
  return print_loops(s.extents, s.nodes, std::vector(s.nodes.size(), true), names) +
         print_store(store, names);
}

std::vector<std::string> buffer_names(const Pipeline& pipeline,
                                      std::span<const std::string> given) {
  std::vector<std::string> names(given.begin(), given.end());
  std::map<std::string_view, int> seen;
  for (const Buffer& buffer : std::span(pipeline.buffers).subspan(names.size())) {
    const bool given_by_caller = buffer.use == Buffer::Use::Argument;
    const std::string_view purpose = buffer.purpose;
    if (purpose.empty() && given_by_caller) {
      names.push_back(names.empty() ? "x" : text("a", names.size()));
    } else {
      const bool numbered = !purpose.empty() || pipeline.returned().size() > 1;
      names.push_back(
          text(purpose.empty() ? "out" : purpose, numbered ? to_text(seen[purpose]++) : ""));
    }
  }
  return names;
}

std::string print(const Pipeline& pipeline, std::span<const std::string> given) {
  const std::vector<std::string> names = buffer_names(pipeline, given);
  std::string out;
  std::vector<bool> declared(names.size());
  for (const Pipeline::Stage& stage : pipeline.stages) {
    for (const Store& store : stage.stores) {
      const Buffer& buffer = pipeline.buffers[store.buffer()];
      if (!buffer.is_new() || declared[store.buffer()]) continue;
      declared[store.buffer()] = true;
      out += text(buffer.use == Buffer::Use::Result ? "result " : "scratch ", names[store.buffer()],
                  ": ", buffer.type.dtype, " ", buffer.type.shape, buffer.zeroed ? " of zeros" : "",
                  "\n");
    }
    for (const Requirement& each : stage.requirements) out += text("require ", each.holds, "\n");
    if (!stage.checks.empty()) out += text("checks: ", stage.checks.size(), "\n");
    out += print_loops(stage.extents, stage.nodes, needed_nodes(stage.nodes, stage.stores), names);
    for (const Store& store : stage.stores) out += print_store(store, names);
  }
  return out;
}

}  // namespace indexjit
