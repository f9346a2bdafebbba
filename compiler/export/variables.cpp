#include "compiler/export/variables.h"

#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/statement.h"

namespace indexjit::exported {
namespace {

using Operation = Formula::Op;

// Formulas share their parts, so every walk remembers where it has been.
void collect(const Int& number, std::unordered_set<const Formula*>& seen, std::set<int>& ids) {
  const Formula* formula = number.formula();
  if (formula == nullptr || !seen.insert(formula).second) return;
  if (formula->op == Operation::Variable) ids.insert(formula->variable);
  collect(formula->left, seen, ids);
  collect(formula->right, seen, ids);
}

/// Interval arithmetic, with formulas for the ends of the intervals.
class Intervals {
 public:
  explicit Intervals(std::span<const Variable> variables) : variables_(variables) {}

  Range of(const Int& number) {
    if (number.known()) return {number, number};
    const auto found = ranges_.find(number.formula());
    if (found != ranges_.end()) return found->second;
    Range range = compute(number);
    return ranges_.emplace(number.formula(), std::move(range)).first->second;
  }

 private:
  static bool is_point(const Range& range) {
    return range.low.formula() == range.high.formula() && range.low.value() == range.high.value();
  }

  static Range corners(Operation op, const Range& a, const Range& b) {
    const std::array values{apply(op, a.low, b.low), apply(op, a.low, b.high),
                            apply(op, a.high, b.low), apply(op, a.high, b.high)};
    return {min(min(values[0], values[1]), min(values[2], values[3])),
            max(max(values[0], values[1]), max(values[2], values[3]))};
  }

  Range compute(const Int& number) {
    const Formula& f = *number.formula();
    if (f.op == Operation::Variable) {
      const Variable& variable = variables_[f.variable];
      if (variable.type != Variable::Type::Length) return {number, number};
      return {0, of(variable.limit).high};
    }
    const Range a = of(f.left);
    const Range b = of(f.right);
    if (is_point(a) && is_point(b)) return {number, number};
    switch (f.op) {
      case Operation::Multiply: return corners(f.op, a, b);
      case Operation::FloorDivide: {
        if (is_point(b)) return corners(f.op, a, b);
        const Int reach = max(abs(a.low), abs(a.high));
        return {-reach, reach};
      }
      case Operation::Less: return {less(a.high, b.low), less(a.low, b.high)};
      case Operation::Equal: return {0, 1};
      default: return {apply(f.op, a.low, b.low), apply(f.op, a.high, b.high)};
    }
  }

  std::span<const Variable> variables_;
  std::unordered_map<const Formula*, Range> ranges_;
};

}  // namespace

std::set<int> variables_in(std::span<const Int> numbers) {
  std::unordered_set<const Formula*> seen;
  std::set<int> ids;
  for (const Int& number : numbers) collect(number, seen, ids);
  return ids;
}

Int highest(const Int& number, std::span<const Variable> variables) {
  return Intervals(variables).of(number).high;
}

}  // namespace indexjit::exported
