#include "compiler/passes/runs.h"

#include <utility>

namespace indexjit {

std::optional<std::vector<int>> plain_indices(const Program& program) {
  const auto& nodes = program.statement.nodes;
  const Address& key = program.statement.destination.form;
  const int axis = program.position_axis();
  if (!key.coefficient(axis).is(0)) return {};
  const std::vector<AxisSet> axes = dependencies(nodes);
  std::vector<int> loads;
  for (const auto& term : key.lookups) {
    if ((axes[term.id] & axis_bit(axis)) == 0) continue;
    int id = nodes[term.id].a;
    int label = -1;  // A grouping voids its negative labels.
    if (nodes[id].op == Op::When) label = std::exchange(id, nodes[id].a);
    const int index = id;
    if (nodes[id].op == Op::Cast) id = nodes[id].a;
    const Instruction& load = nodes[id];
    if (load.op != Op::Load || !is_integer(load.dtype) || !load.form.lookups.empty() ||
        !load.form.coefficient(axis).is(load.dtype.size))
      return {};
    if (label >= 0) {
      const Instruction& truth = nodes[nodes[label].b];
      if (truth.op != Op::LessEqual || nodes[truth.a].op != Op::Constant || truth.b != index)
        return {};
    }
    loads.push_back(id);
  }
  return loads;
}

}  // namespace indexjit
