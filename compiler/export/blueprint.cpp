#include "compiler/export/blueprint.h"

#include <algorithm>

#include "compiler/export/argument_type.h"
#include "compiler/ir/error.h"
#include "compiler/ir/print.h"
#include "compiler/passes/column_totals.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/masked.h"
#include "compiler/passes/pack.h"
#include "compiler/passes/separate.h"
#include "compiler/passes/tabulate.h"

namespace indexjit::exported {
namespace {

/// The types in the order of the parameters.
std::vector<ArgumentType> match_types(const std::vector<std::string>& parameters,
                                      const std::vector<std::string>& given) {
  std::vector<ArgumentType> types(parameters.size());
  for (const std::string& each : given) {
    ArgumentType type = parse_argument_type(each);
    const auto place = std::ranges::find(parameters, type.name);
    if (place == parameters.end()) {
      fail(ErrorKind::Value, "the text has no parameter `", type.name, "`; it has ",
           with_commas(parameters));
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
  if (!type.fortran)
    return {.dtype = type.dtype, .shape = shape, .strides = dense_strides(shape, type.dtype.size)};
  const Shape reversed = dense_strides(Shape(shape.rbegin(), shape.rend()), type.dtype.size);
  return {.dtype = type.dtype, .shape = shape, .strides = {reversed.rbegin(), reversed.rend()}};
}

/// A plan that reads what it writes to reads first, into memory of the update's size.
Pipeline separate_destinations(Pipeline pipeline) {
  std::vector<int> read;
  for (const Pipeline::Stage& stage : pipeline.stages) {
    if (!writes_to_caller(pipeline, stage)) continue;
    for (const Node& node : stage.nodes) {
      if (node.op == Op::Load && std::ranges::count(pipeline.results, node.operand.value()) > 0 &&
          !pipeline.buffers[node.operand.value()].is_new())
        read.push_back(static_cast<int>(node.operand.value()));
    }
  }
  return read.empty() ? pipeline : separate(std::move(pipeline), read);
}

void note_sizing_scalars(Blueprint& blueprint) {
  Shape sizes;
  const auto note = [&](const Statement& statement) {
    sizes.insert(sizes.end(), statement.extents.begin(), statement.extents.end());
    for (const Node& node : statement.nodes) sizes.push_back(node.bound);
  };
  for (const Step& step : blueprint.steps) {
    note(step.statement);
    std::ranges::copy(blueprint.type_of(step.destination()).shape, std::back_inserter(sizes));
    for (const Check& check : step.checks) note(check.statement);
  }
  const std::set<int> used = variables_in(sizes);
  for (int slot = 0; slot < blueprint.parameters; ++slot) {
    const Int& word = blueprint.type_of(slot).bits[0];
    if (!word.known() && used.contains(word.formula()->variable))
      blueprint.sizing_scalars.push_back(slot);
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

Shape Blueprint::largest_shape(const Step& step) const {
  Shape shape = type_of(step.destination()).shape;
  if (step.count >= 0) shape[0] = pipeline.counts[step.count].limit;
  return shape;
}

std::vector<int> Blueprint::outs() const {
  std::vector<int> buffers;
  std::ranges::copy_if(pipeline.results, std::back_inserter(buffers),
                       [&](int buffer) { return pipeline.buffers[buffer].is_new(); });
  return buffers;
}

bool Blueprint::writes_to(int parameter) const {
  return std::ranges::count(pipeline.results, parameter) > 0;
}

std::vector<std::pair<int, int>> Blueprint::masked_axes() const {
  const auto is_length = [&](int id) { return variables[id].type == Variable::Type::Length; };
  std::vector<std::pair<int, int>> axes;
  for (const int buffer : outs()) {
    const Shape& shape = type_of(buffer).shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (std::ranges::any_of(variables_in({&shape[axis], 1}), is_length))
        axes.emplace_back(buffer, axis);
    }
  }
  return axes;
}

std::string Blueprint::message_for(const Check& check) const {
  if (check.statement.nodes.back().op != Op::Lookup) return "integer division or modulo by zero";
  const bool named = check.operand >= 0 && check.operand < parameters;
  const std::string place = named ? " in `" + names[check.operand] + "`" : "";
  switch (check.subject) {
    case Check::Subject::Index: break;
    case Check::Subject::Label: return "a label" + place + " is not below the number of groups";
    case Check::Subject::Offset: return "the segments" + place + " leave the data";
    case Check::Subject::Step: return "the offsets" + place + " decrease";
    case Check::Subject::Length: return "a length" + place + " is negative";
    case Check::Subject::Sum: return "the lengths" + place + " add up to 2**63 or more";
  }
  return indexjit::text("an index", place, " is out of bounds for axis ", check.axis);
}

Blueprint draw_up(const Specification& specification) {
  Parsed parsed = parse(specification.text, specification.rules, specification.fill.has_value());
  Blueprint blueprint{.text = specification.text,
                      .rules = specification.rules,
                      .preferences = specification.preferences,
                      .names = parsed.parameters,
                      .parameters = static_cast<int>(parsed.parameters.size()),
                      .constants = std::move(parsed.constants)};
  blueprint.preferences.bake_all = true;
  Source source{.postfix = parsed.postfix,
                .verb = parsed.verb,
                .names = parsed.parameters,
                .copy = specification.copy,
                .variables_broadcast = false};
  for (const ArgumentType& type : match_types(parsed.parameters, specification.argument_types)) {
    source.operands.push_back(parameter_type(blueprint, type));
  }
  for (const Constant& constant : blueprint.constants) {
    blueprint.names.push_back(text("list", source.operands.size() - blueprint.parameters));
    source.operands.push_back(constant.type);
  }
  if (specification.fill) {
    blueprint.names.emplace_back("fill_value");
    source.operands.push_back(*specification.fill);
  }
  source.variables = static_cast<int>(blueprint.variables.size());
  Pipeline pipeline = fold(std::move(source));
  if (specification.for_cpu) {
    if (!blueprint.preferences.ordered) pipeline = total_by_columns(std::move(pipeline));
    pipeline = fuse(std::move(pipeline), blueprint.preferences.ordered);
    pipeline = pack_tables(tabulate_functions(keep_masked_values(std::move(pipeline))));
  }
  blueprint.pipeline = separate_destinations(std::move(pipeline));
  require_bounded(blueprint.pipeline, "in an export");
  for (const auto& [variable, limit, unbounded] : blueprint.pipeline.counts) {
    blueprint.variables.push_back({Variable::Type::Length, to_text(variable), limit});
  }
  blueprint.names = buffer_names(blueprint.pipeline, blueprint.names);
  blueprint.steps = take_steps(blueprint.pipeline);
  note_sizing_scalars(blueprint);
  return blueprint;
}

}  // namespace indexjit::exported
