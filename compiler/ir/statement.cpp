#include "compiler/ir/statement.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace indexjit {
namespace {

/// Most constants are run-time arguments, and merging equal ones would make kernels depend on them.
bool may_merge(const Node& node) {
  return node.op != Op::Constant || node.proven || node.dtype == boolean || !node.operand.is(0);
}

std::uint64_t hash_of(const Node& node) {
  auto hash = static_cast<std::uint64_t>(node.op);
  const auto mix = [&](std::int64_t word) {
    hash = (std::rotl(hash, 29) + word) * 0x9E3779B97F4A7C15;
  };
  node.for_each_input(mix);
  for (const Int* number : {&node.operand, &node.form.constant, node.bits.data()})
    mix(number->value_or(0));
  return hash >> 32;
}

}  // namespace

void renumber(Form& form, std::span<const int> ids) {
  if (form.lookups.empty()) return;
  std::vector<Term> terms;
  for (const Term& term : form.lookups) add_term(terms, ids[term.id], term.coefficient);
  form.lookups = std::move(terms);
}

std::vector<int> merge_equal_nodes(std::vector<Node>& nodes, const std::vector<bool>& wanted) {
  const std::size_t mask = 2 * std::bit_ceil(nodes.size()) - 1;
  std::vector<int> ids(nodes.size() + mask + 1, -1);
  const std::span<int> table = std::span(ids).subspan(nodes.size());
  int kept = 0;
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    if (!wanted[id]) continue;
    Node& node = nodes[id];
    for (int* input : {&node.a, &node.b, &node.c}) *input = *input >= 0 ? ids[*input] : -1;
    renumber(node.form, ids);
    ids[id] = kept;
    if (may_merge(node)) {
      std::size_t slot = hash_of(node) & mask;
      while (table[slot] >= 0 && !(nodes[table[slot]] == node)) slot = (slot + 1) & mask;
      if (table[slot] < 0) table[slot] = kept;
      ids[id] = table[slot];
    }
    if (ids[id] != kept) continue;
    if (std::cmp_less(kept, id)) nodes[kept] = std::move(node);
    ++kept;
  }
  ids.resize(nodes.size());
  nodes.resize(kept);
  return ids;
}

void add_term(std::vector<Term>& terms, int id, const Int& coefficient) {
  if (coefficient.is(0)) return;
  const auto place = std::ranges::lower_bound(terms, id, {}, &Term::id);
  if (place == terms.end() || place->id != id) {
    terms.insert(place, {id, coefficient});
    return;
  }
  place->coefficient = place->coefficient + coefficient;
  if (place->coefficient.is(0)) terms.erase(place);
}

Form substitute(const Form& form, std::span<const Form> images) {
  Form result{form.constant, {}, form.lookups};
  for (const auto& [axis, scale] : form.axes) {
    const Form& image = images[axis];
    result.constant = result.constant + scale * image.constant;
    for (const Term& term : image.axes) add_term(result.axes, term.id, scale * term.coefficient);
    for (const Term& term : image.lookups) {
      add_term(result.lookups, term.id, scale * term.coefficient);
    }
  }
  return result;
}

bool continues(const Form& form, int outer, int inner, const Int& inner_extent) {
  return form.coefficient(outer) == form.coefficient(inner) * inner_extent;
}

bool reads_destination(const Statement& statement) {
  return std::ranges::any_of(statement.nodes, [&](const Node& node) {
    return node.op == Op::Load && node.operand == statement.destination.operand;
  });
}

Range range_of(const Form& form, std::span<const Int> extents, std::span<const Node> nodes) {
  Range range{form.constant, form.constant};
  const auto extend = [&](const Int& coefficient, const Int& count) {
    const Int reach = coefficient * max(count - 1, 0);
    range = {range.low + min(reach, 0), range.high + max(reach, 0)};
  };
  for (const Term& term : form.axes) extend(term.coefficient, extents[term.id]);
  for (const Term& term : form.lookups) extend(term.coefficient, nodes[term.id].bound);
  return range;
}

}  // namespace indexjit
