#include "compiler/cuda/loops.h"

#include <algorithm>

namespace indexjit::cuda {
namespace {

constexpr int kVectorBytes = 16;
/// The most that one node may hold across its lanes; more would spill registers.
constexpr int kMaxNodeBytes = 32;

int count_arguments(const BasicStatement<Argument>& s) {
  int count = 0;
  const auto note = [&](const Argument& argument) { count = std::max(count, argument.index + 1); };
  const auto note_form = [&](const Address& form) {
    note(form.constant);
    for (const auto& term : form.axes) note(term.coefficient);
    for (const auto& term : form.lookups) note(term.coefficient);
  };
  for (const Instruction& node : s.nodes) {
    note_form(node.form);
    for (const Argument& argument : {node.bound, node.bits[0], node.bits[1]}) note(argument);
  }
  note_form(s.destination.form);
  note(s.compact_stride);
  return count;
}

}  // namespace

Loops::Loops(const Program& program) : arguments(count_arguments(program.statement)) {
  const auto& s = program.statement;
  const bool has_row = s.compacts
                           ? program.has_row
                           : s.writes() && s.listing == Listing::None && !s.repeats(s.rank() - 1);
  row_axis = has_row ? s.rank() - 1 : -1;
  position_axes = s.rank() - (has_row ? 1 : 0);

  int widest = 1;
  const std::vector<AxisSet> axes = dependencies(s.nodes);
  for (std::size_t id = 0; id < axes.size(); ++id) {
    varies.push_back(has_row && (axes[id] & axis_bit(row_axis)) != 0);
    if (varies[id]) widest = std::max(widest, static_cast<int>(s.nodes[id].dtype.size));
    if (s.nodes[id].op == Op::Load) loads.push_back(static_cast<int>(id));
  }
  condition_varies = s.condition >= 0 && varies[s.condition];
  const DType dtype = s.destination.dtype;
  if (!has_row || condition_varies || dtype.size == 0) return;
  if (!is_contiguous(s.destination.form, dtype)) return;
  lanes =
      std::max(1, std::min(kVectorBytes / static_cast<int>(dtype.size), kMaxNodeBytes / widest));
}

bool Loops::is_contiguous(const Address& form, DType dtype) const {
  return row_axis >= 0 && form.coefficient(row_axis).is(dtype.size) &&
         std::ranges::none_of(form.lookups, [&](const auto& term) { return varies[term.id]; });
}

}  // namespace indexjit::cuda
