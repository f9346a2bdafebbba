#include "runtime/cuda/jobs.h"

#include <algorithm>

#include "compiler/cuda/loops.h"
#include "compiler/cuda/outline.h"
#include "compiler/ir/error.h"

namespace indexjit::cuda {
namespace {

std::string name_of(Device device) {
  return device.type == DeviceType::Cpu ? "the CPU" : text("CUDA device ", device.index);
}

/// The buffers whose elements go into a value, as opposed to an index or a mask.
std::vector<int> value_operands(const Pipeline::Stage& s) {
  std::vector<bool> wanted(s.nodes.size());
  for (const Store& store : s.stores) wanted[store.value] = true;
  std::vector<int> operands;
  for (std::size_t id = s.nodes.size(); id-- > 0;) {
    const Node& node = s.nodes[id];
    if (!wanted[id] || node.op == Op::Lookup || node.op == Op::Segment) continue;
    if (node.op == Op::Load) operands.push_back(static_cast<int>(node.operand.value()));
    if (node.a >= 0) wanted[node.a] = true;
    if (node.b >= 0 && node.op != Op::Guard && node.op != Op::When) wanted[node.b] = true;
    if (node.c >= 0) wanted[node.c] = true;
  }
  return operands;
}

}  // namespace

LoadedJob::LoadedJob(const CpuJob& lowered, const Preferences& preferences)
    : Job{}, program(lowered.program) {
  const Shape arguments(lowered.numbers.begin(), lowered.numbers.end());
  for (const Int& word : job_words(program, arguments, preferences))
    numbers.push_back(word.value());
  words = numbers.data();
}

Jobs::Jobs(const BoundStep& step)
    : main(CpuJob(lower_for_cuda(step.statement, step.preferences)), step.preferences) {
  if (step.counter) counter.emplace(*step.counter, Preferences{});
  Job* previous = &main;
  std::vector<const Program*> programs;
  auto own = std::make_shared<Suspects>();
  for (const auto& check : step.check_jobs) {
    if (!can_fail(check->program)) continue;
    previous->next_check = &checks.emplace_back(*check, Preferences{});
    previous = &checks.back();
    previous->covered = own->checks.emplace_back(step.checks[check->check]).covered ? 1 : 0;
    programs.push_back(&checks.back().program);
  }
  suspects = std::move(own);
  for (std::size_t at = 0; const Programs module : modules_of_checks(programs)) {
    checks[at].programs.assign(module.begin(), module.end());
    checks[at++].together = std::ssize(module);
  }
  const executor::Step<cpu::Job>& same = step.record;
  record = {.job = &main,
            .counter = counter ? &*counter : nullptr,
            .destination = same.destination,
            .bytes = same.bytes,
            .row_bytes = same.row_bytes,
            .creates = same.creates,
            .fresh = same.fresh,
            .released = same.released,
            .released_count = same.released_count};
}

Device device_of(const Request& request, const Pipeline& pipeline) {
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
  if (differentiates(request.transforms)) return device;  // The forward pass has been through this.
  for (const int result : pipeline.results) {
    const Buffer& buffer = pipeline.buffers[result];
    const int origin = buffer.use == Buffer::Use::Argument ? result : buffer.origin;
    const bool written = buffer.use == Buffer::Use::Argument || request.copy;
    if (origin >= 0 && (written || !request.operands[origin].traits.literal))
      require(request.operands[origin], "the indexed array");
  }
  for (const Pipeline::Stage& stage : pipeline.stages) {
    // Scratch of integers is mostly made of indices, labels and offsets.
    const Buffer& destination = pipeline.buffers[stage.stores[0].buffer()];
    if (destination.use == Buffer::Use::Scratch && !is_inexact(destination.type.dtype)) continue;
    for (const int buffer : value_operands(stage)) {
      if (!pipeline.buffers[buffer].type.traits.literal)
        require(request.operands[buffer], "an array of values");
    }
  }
  return device;
}

}  // namespace indexjit::cuda
