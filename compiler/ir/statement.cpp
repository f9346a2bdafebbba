#include "compiler/ir/statement.h"

#include <algorithm>

namespace indexjit {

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

Range range_of(const Form& form, const Statement& statement) {
  Range range{form.constant, form.constant};
  const auto extend = [&](const Int& coefficient, const Int& count) {
    const Int reach = coefficient * max(count - 1, 0);
    range = {range.low + min(reach, 0), range.high + max(reach, 0)};
  };
  for (const Term& term : form.axes) extend(term.coefficient, statement.extents[term.id]);
  for (const Term& term : form.lookups) extend(term.coefficient, statement.nodes[term.id].bound);
  return range;
}

}  // namespace indexjit
