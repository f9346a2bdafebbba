#include "compiler/ir/binding.h"

namespace indexjit {

void Binding::define(const Int& variable, Int value) {
  values_[variable.formula()->variable] = std::move(value);
}

void Binding::bind(Int& number) {
  const Formula* formula = number.formula();
  if (formula == nullptr) return;
  if (formula->op == Formula::Op::Variable) {
    if (const auto found = values_.find(formula->variable); found != values_.end())
      number = found->second;
    return;
  }
  auto found = bound_.find(formula);
  if (found == bound_.end()) {
    Int left = formula->left;
    Int right = formula->right;
    bind(left);
    bind(right);
    found = bound_.try_emplace(formula, number, apply(formula->op, left, right)).first;
  }
  number = found->second.second;
}

void Binding::bind(Form& form) {
  bind(form.constant);
  for (std::vector<Term>* terms : {&form.axes, &form.lookups}) {
    for (Term& term : *terms) bind(term.coefficient);
    std::erase_if(*terms, [](const Term& term) { return term.coefficient.is(0); });
  }
}

void Binding::bind(Node& node) {
  bind(node.form);
  bind(node.bound);
  for (Int& word : node.bits) bind(word);
}

void Binding::bind(Statement& statement) {
  bind(statement.extents);
  bind(statement.nodes);
  bind(statement.destination.form);
  bind(statement.compact_stride);
  bind(statement.started_bytes);
}

void Binding::bind(Requirement& requirement) {
  bind(requirement.holds);
  for (auto& piece : requirement.pieces) {
    if (auto* number = std::get_if<Int>(&piece)) bind(*number);
    if (auto* shape = std::get_if<Shape>(&piece)) bind(*shape);
  }
}

void Binding::bind(Store& store) {
  bind(store.destination.form);
  bind(store.compact_stride);
  bind(store.started_bytes);
}

void Binding::bind(Buffer& buffer) {
  bind(buffer.type.shape);
  bind(buffer.type.strides);
}

void Binding::bind(Pipeline::Stage& stage) {
  bind(stage.extents);
  bind(stage.nodes);
  bind(stage.stores);
  bind(stage.checks);
  bind(stage.requirements);
}

}  // namespace indexjit
