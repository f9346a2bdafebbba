#include "runtime/cuda/jobs.h"

#include <algorithm>

#include "compiler/cuda/facts.h"
#include "compiler/ir/error.h"
#include "runtime/settings.h"

namespace indexjit::cuda {
namespace {

std::string name_of(Device device) {
  return device.type == DeviceType::Cpu ? "the CPU" : text("CUDA device ", device.index);
}

/// The operands whose elements go into the value, as opposed to an index or a mask.
std::vector<int> value_operands(const Statement& s) {
  std::vector<bool> wanted(s.nodes.size());
  wanted[s.value] = true;
  std::vector<int> operands;
  for (std::size_t id = s.nodes.size(); id-- > 0;) {
    const Node& node = s.nodes[id];
    if (!wanted[id] || node.op == Op::Lookup) continue;
    if (node.op == Op::Load) operands.push_back(static_cast<int>(node.operand.value()));
    if (node.a >= 0) wanted[node.a] = true;
    if (node.b >= 0 && node.op != Op::Guard) wanted[node.b] = true;
  }
  return operands;
}

Preferences preferences_of(const Prepared& prepared) {
  Preferences preferences = prepared.preferences;
  // A device has no interpreter, but that tier's promise of sums in order holds.
  preferences.ordered = preferences.ordered || tier() == Tier::Interpreter;
  return preferences;
}

}  // namespace

Task::Task(const Step& step, const Preferences& preferences, int check)
    : Job{.covered = step.covered}, program(step.program), check(check) {
  const Shape arguments(step.numbers.begin(), step.numbers.end());
  for (const Int& word : job_words(program, arguments, preferences))
    numbers.push_back(word.value());
  words = numbers.data();
}

Jobs::Jobs(const Prepared& prepared)
    : main(Step(lower(prepared.folded.statement, prepared.preferences)), preferences_of(prepared)) {
  if (prepared.count) count.emplace(*prepared.count, Preferences{});
  const auto note_loads = [&](const Step& step) {
    for (const Instruction& node : step.program.statement.nodes) {
      if (node.op != Op::Load) continue;
      const auto slot = static_cast<int>(node.operand.baked() ? node.operand.value
                                                              : step.numbers[node.operand.index]);
      if (std::ranges::find(loaded, slot) == loaded.end()) loaded.push_back(slot);
    }
  };
  note_loads(*prepared.main);
  if (prepared.count) note_loads(*prepared.count);
  Job* previous = &main;
  for (int at = 0; at < std::ssize(prepared.checks); ++at) {
    const Step& step = *prepared.checks[at];
    if (!can_fail(step.program)) continue;
    note_loads(step);
    Task& task = checks.emplace_back(step, Preferences{}, at);
    previous->next_check = &task;
    previous = &task;
  }
}

Device device_of(const Request& request, const Folded& folded) {
  const auto on_device = [](const Operand& operand) { return operand.device != Device{}; };
  const auto first = std::ranges::find_if(request.operands, on_device);
  if (first == request.operands.end() && (request.out == nullptr || !on_device(*request.out))) {
    return {};
  }
  const Device device = first != request.operands.end() ? first->device : request.out->device;
  const auto require = [&](const Operand& operand, std::string_view role) {
    if (operand.device == device) return;
    fail(ErrorKind::Type, role, " is on ", name_of(operand.device), ", but another array is on ",
         name_of(device), "; only index arrays and lists in host memory may meet a device array");
  };
  for (const Operand& operand : request.operands) {
    if (on_device(operand)) require(operand, "an array");
  }
  if (request.out != nullptr) require(*request.out, "the destination");
  if (folded.needs_positions) return device;
  const Operand& origin = request.operands[folded.origin];
  const bool writes = request.verb != Verb::Get && request.verb != Verb::Grad;
  if (writes || !origin.traits.literal) require(origin, "the indexed array");
  for (const int slot : value_operands(folded.statement)) {
    if (!request.operands[slot].traits.literal)
      require(request.operands[slot], "an array of values");
  }
  return device;
}

}  // namespace indexjit::cuda
