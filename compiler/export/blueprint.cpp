#include "compiler/export/blueprint.h"

#include <algorithm>

#include "compiler/export/argument_type.h"
#include "compiler/ir/error.h"
#include "compiler/passes/simplify.h"

namespace indexjit::exported {
namespace {

std::string listed(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += text(list.empty() ? "" : ", ", name);
  return list;
}

/// The types in the order of the parameters.
std::vector<ArgumentType> match_types(const std::vector<std::string>& parameters,
                                      const std::vector<std::string>& given) {
  std::vector<ArgumentType> types(parameters.size());
  for (const std::string& each : given) {
    ArgumentType type = parse_argument_type(each);
    const auto place = std::ranges::find(parameters, type.name);
    if (place == parameters.end()) {
      fail(ErrorKind::Value, "the text has no parameter `", type.name, "`; it has ",
           listed(parameters));
    }
    ArgumentType& slot = types[place - parameters.begin()];
    if (!slot.name.empty()) fail(ErrorKind::Value, "the type of `", type.name, "` is given twice");
    slot = std::move(type);
  }
  for (std::size_t slot = 0; slot < types.size(); ++slot) {
    if (!types[slot].name.empty()) continue;
    fail(ErrorKind::Value, "`", parameters[slot], "` has no type: give one such as \"",
         parameters[slot], ":i64[n]\"");
  }
  check_arrays(std::ranges::count(types, false, &ArgumentType::scalar));
  return types;
}

Int add_variable(Blueprint& blueprint, Variable variable) {
  Int number = Int::variable(static_cast<int>(blueprint.variables.size()), variable.name);
  blueprint.variables.push_back(std::move(variable));
  return number;
}

Int named_extent(Blueprint& blueprint, const std::string& name) {
  for (const int id : blueprint.named_extents()) {
    if (blueprint.variables[id].name == name) return Int::variable(id, name);
  }
  return add_variable(blueprint, {Variable::Type::Extent, name});
}

OperandType dense(DType dtype, const Shape& shape) {
  return {dtype, shape, dense_strides(shape, dtype.size)};
}

OperandType parameter_type(Blueprint& blueprint, const ArgumentType& type) {
  if (type.scalar) {
    OperandType scalar{.dtype = type.dtype, .traits = Traits{.role = Role::Scalar}};
    for (std::uint32_t word = 0; word * 8 < type.dtype.size; ++word) {
      scalar.bits[word] = add_variable(blueprint, {Variable::Type::Scalar, type.name});
    }
    return scalar;
  }
  Shape shape;
  std::int64_t bytes = type.dtype.size;
  for (const Extent& extent : type.extents) {
    const auto* name = std::get_if<std::string>(&extent);
    shape.push_back(name != nullptr ? named_extent(blueprint, *name) : std::get<0>(extent));
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(shape.back().value_or(1), 1),
                               &bytes)) {
      fail(ErrorKind::Value, "`", type.name, "` is too large to address: the limit is 2**63 bytes");
    }
  }
  return dense(type.dtype, shape);
}

/// A write's checks are over before it begins; those of a read may come later.
std::vector<int> inputs_of(const Folded& folded, bool in_place) {
  std::set<int> slots;
  const auto note_loads = [&](const Statement& statement) {
    for (const Node& node : statement.nodes) {
      if (node.op == Op::Load) slots.insert(static_cast<int>(node.operand.value()));
    }
  };
  note_loads(folded.statement);
  if (!in_place) {
    for (const Check& check : folded.checks) note_loads(check.statement);
  }
  return {slots.begin(), slots.end()};
}

void add_round(Blueprint& blueprint, Folded folded, std::string name, bool in_place) {
  const int slot = static_cast<int>(blueprint.operands.size());
  Shape shape = folded.shape;
  int length = -1;
  if (folded.count) {
    length = static_cast<int>(blueprint.variables.size());
    shape[0] = add_variable(blueprint, {Variable::Type::Length, text("len(", name, ")"), shape[0]});
    folded.count = simplify(std::move(*folded.count));
  }
  Shape extents = folded.statement.extents;
  folded.statement = simplify(std::move(folded.statement));
  blueprint.operands.push_back(dense(folded.dtype, shape));
  blueprint.operands.back().traits.literal = true;
  blueprint.names.push_back(std::move(name));
  std::vector<int> inputs = inputs_of(folded, in_place);
  blueprint.rounds.push_back(
      {std::move(folded), slot, length, std::move(inputs), std::move(extents)});
}

/// Adds the round that runs `tape`, after one for each mask whose positions it needs.
void add_rounds(Blueprint& blueprint, std::span<const Token> tape, Verb verb,
                const std::string& name) {
  for (int lists = 0;; ++lists) {
    Folded folded =
        fold({.tape = tape, .verb = verb, .operands = blueprint.operands, .position_lists = lists});
    if (!folded.needs_positions) {
      return add_round(blueprint, std::move(folded), name, verb != Verb::Get);
    }
    add_round(blueprint, std::move(folded), text("positions", blueprint.rounds.size()), false);
  }
}

/// Values that read the destination are evaluated first, into memory of the update's size.
void add_write(Blueprint& blueprint, Tape tape) {
  const std::size_t split = expression_start(tape, tape.size());
  const Token target = tape[0];
  const auto is_target = [&](const Token& token) {
    return token.type == Token::Type::Operand && token.value == target.value;
  };
  if (!is_target(target)) fail(ErrorKind::Type, "only subscripts of an array can be written to");
  const std::span<const Token> values = std::span(tape).subspan(split);
  if (std::ranges::any_of(values, is_target)) {
    add_rounds(blueprint, values, Verb::Get, "values");
    tape.resize(split);
    tape.push_back(Token::operand(blueprint.operands.size() - 1));
  }
  add_rounds(blueprint, tape, blueprint.verb, std::string(blueprint.names[target.value]));
}

/// Slices are folded on int64s whose negatives exist, so such scalars have to be in that range.
void note_sizing_scalars(Blueprint& blueprint) {
  Shape sizes;
  const auto note = [&](const Statement& statement) {
    sizes.insert(sizes.end(), statement.extents.begin(), statement.extents.end());
    for (const Node& node : statement.nodes) sizes.push_back(node.bound);
  };
  for (const Round& round : blueprint.rounds) {
    note(round.folded.statement);
    sizes.insert(sizes.end(), round.unsimplified_extents.begin(), round.unsimplified_extents.end());
    for (const Check& check : round.folded.checks) note(check.statement);
    sizes.insert(sizes.end(), round.folded.shape.begin(), round.folded.shape.end());
  }
  const std::set<int> used = variables_in(sizes);
  std::vector<Requirement>& requirements = blueprint.rounds[0].folded.requirements;
  for (int slot = 0; slot < blueprint.parameters; ++slot) {
    const OperandType& type = blueprint.operands[slot];
    if (type.bits[0].known() || !used.contains(type.bits[0].formula()->variable)) continue;
    blueprint.sizing_scalars.push_back(slot);
    if (type.dtype.size < 8) continue;
    requirements.insert(
        requirements.begin(),
        {less(type.dtype == u64 ? -1 : INT64_MIN, type.bits[0]), ErrorKind::Value,
         text("`", blueprint.names[slot], "` bounds a slice, so its size must be below 2**63")});
  }
}

}  // namespace

std::vector<int> Blueprint::named_extents() const {
  std::vector<int> ids;
  for (int id = 0; id < std::ssize(variables); ++id) {
    if (variables[id].type == Variable::Type::Extent) ids.push_back(id);
  }
  return ids;
}

std::vector<int> Blueprint::masked_axes() const {
  const auto is_length = [&](int id) { return variables[id].type == Variable::Type::Length; };
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(result().shape); ++axis) {
    if (std::ranges::any_of(variables_in({&result().shape[axis], 1}), is_length)) {
      axes.push_back(axis);
    }
  }
  return axes;
}

std::string Blueprint::message_for(const Check& check) const {
  if (check.statement.nodes.back().op != Op::Lookup) return "integer division or modulo by zero";
  const bool named = check.operand >= 0 && check.operand < parameters;
  return indexjit::text("an index", named ? " in `" + names[check.operand] + "`" : "",
                        " is out of bounds for axis ", check.axis);
}

Blueprint draw_up(const Specification& specification) {
  Parsed parsed = parse(specification.text, specification.rules, specification.fill.has_value());
  Blueprint blueprint{.text = specification.text,
                      .verb = parsed.verb,
                      .rules = specification.rules,
                      .preferences = specification.preferences,
                      .names = parsed.parameters,
                      .parameters = static_cast<int>(parsed.parameters.size()),
                      .constants = std::move(parsed.constants)};
  blueprint.preferences.bake_all = true;
  for (const ArgumentType& type : match_types(parsed.parameters, specification.argument_types)) {
    blueprint.operands.push_back(parameter_type(blueprint, type));
  }
  for (const Constant& constant : blueprint.constants) {
    blueprint.names.push_back(text("list", blueprint.operands.size() - blueprint.parameters));
    blueprint.operands.push_back(constant.type);
  }
  if (specification.fill) {
    blueprint.names.emplace_back("fill_value");
    blueprint.operands.push_back(*specification.fill);
  }
  if (blueprint.has_out()) {
    add_rounds(blueprint, parsed.tape, Verb::Get, "out");
  } else {
    add_write(blueprint, std::move(parsed.tape));
  }
  note_sizing_scalars(blueprint);
  return blueprint;
}

}  // namespace indexjit::exported
