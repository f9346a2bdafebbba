#include "compiler/ir/pipeline.h"

#include "compiler/ir/error.h"

namespace indexjit {

std::string Requirement::message() const {
  std::string joined;
  for (const auto& piece : pieces) {
    joined += std::visit([](const auto& each) { return to_text(each); }, piece);
  }
  return joined;
}

void Store::renumber(std::span<const int> ids) {
  value = ids[value];
  if (condition >= 0) condition = ids[condition];
  indexjit::renumber(destination.form, ids);
}

Int Pipeline::add_count(Int limit, const char* unbounded) {
  const auto number = static_cast<int>(counts.size());
  counts.push_back({.variable = Int::variable(variables + number, text("count", number)),
                    .limit = std::move(limit),
                    .unbounded = unbounded});
  return counts.back().variable;
}

void require_bounded(const Pipeline& pipeline, std::string_view where) {
  for (const Count& count : pipeline.counts) {
    if (count.unbounded != nullptr)
      fail(ErrorKind::Value, "shapes must be known first ", where, ", but ", count.unbounded);
  }
}

Form flat_form(const Shape& extents) {
  return identity_form({.shape = extents, .strides = dense_strides(extents, 1)});
}

OperandType dense(DType dtype, Shape shape) {
  require_addressable(shape, dtype);
  Shape strides = dense_strides(shape, dtype.size);
  return {.dtype = dtype,
          .shape = std::move(shape),
          .strides = std::move(strides),
          .traits = Traits{.literal = true}};
}

void require_addressable(const Shape& shape, DType dtype) {
  std::int64_t bytes = std::max<std::int64_t>(dtype.size, 1);
  for (const Int& extent : shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(extent.value_or(1), 1), &bytes)) {
      fail(ErrorKind::Value, "shape ", shape, " is too large to address: the limit is 2**63 bytes");
    }
  }
}

Form identity_form(const OperandType& type) {
  Form form;
  for (int axis = 0; axis < std::ssize(type.shape); ++axis) {
    if (!type.shape[axis].is(1)) add_term(form.axes, axis, type.strides[axis]);
  }
  return form;
}

int apply_traits(NodeList& nodes, int value, Traits traits) {
  if (traits.negated) value = nodes.apply(Op::Negate, value);
  return traits.conjugated ? nodes.conjugate(value) : value;
}

Pipeline::Stage copy_stage(const Pipeline& pipeline, int from, int to) {
  const OperandType& source = pipeline.buffers[from].type;
  const OperandType& target = pipeline.buffers[to].type;
  Pipeline::Stage stage{.extents = source.shape};
  NodeList nodes(stage.nodes);
  const int loaded = nodes.add(
      {.op = Op::Load, .dtype = source.dtype, .operand = from, .form = identity_form(source)});
  stage.stores.push_back(
      {.destination = {.operand = to, .dtype = target.dtype, .form = identity_form(target)},
       .value = nodes.cast(apply_traits(nodes, loaded, source.traits), target.dtype)});
  return stage;
}

Pipeline::Stage fill_stage(const Pipeline& pipeline, int buffer, Element element) {
  const OperandType& type = pipeline.buffers[buffer].type;
  Pipeline::Stage stage{.extents = type.shape};
  NodeList nodes(stage.nodes);
  stage.stores.push_back(
      {.destination = {.operand = buffer, .dtype = type.dtype, .form = identity_form(type)},
       .value = apply_traits(nodes, nodes.constant(element, type.dtype), type.traits)});
  return stage;
}

void renumber_buffers(Pipeline& pipeline, const std::function<int(int)>& moved) {
  const auto move_loads = [&](std::vector<Node>& nodes) {
    for (Node& node : nodes) {
      if (node.op == Op::Load) node.operand = moved(static_cast<int>(node.operand.value()));
    }
  };
  for (Pipeline::Stage& stage : pipeline.stages) {
    move_loads(stage.nodes);
    for (Check& check : stage.checks) move_loads(check.statement.nodes);
    for (Store& store : stage.stores) store.destination.operand = moved(store.buffer());
  }
  for (int& result : pipeline.results) result = moved(result);
  for (Buffer& buffer : pipeline.buffers) buffer.origin = moved(buffer.origin);
}

bool writes_to_caller(const Pipeline& pipeline, const Pipeline::Stage& stage) {
  return !pipeline.buffers[stage.stores[0].buffer()].is_new();
}

std::vector<bool> needed_nodes(const std::vector<Node>& nodes, std::span<const Store> stores) {
  std::vector<bool> needed(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) needed[id] = nodes[id].check >= 0;
  for (const Store& store : stores) {
    needed[store.value] = true;
    if (store.condition >= 0) needed[store.condition] = true;
    for (const Term& term : store.destination.form.lookups) needed[term.id] = true;
  }
  return with_inputs(nodes, std::move(needed));
}

bool stays_inside(const Pipeline& pipeline, const Pipeline::Stage& stage, const Int& operand,
                  const Form& form) {
  const OperandType& type = pipeline.buffers[operand.value()].type;
  if (product(type.shape).value_or(0) == 0) return false;
  const Range whole = range_of(identity_form(type), type.shape, {});
  const Range reached = range_of(form, stage.extents, stage.nodes);
  return (reached.low - whole.low).value_or(-1) >= 0 &&
         (whole.high - reached.high).value_or(-1) >= 0;
}

void forget_checks(std::vector<Node>& nodes) {
  for (Node& node : nodes) node.check = -1;
}

}  // namespace indexjit
