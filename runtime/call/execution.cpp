#include "runtime/call/execution.h"

#include "compiler/ir/error.h"
#include "runtime/cpu/launch.h"
#include "runtime/cuda/launch.h"
#include "runtime/system/memory.h"

namespace indexjit {
namespace {

template <class Launch>
std::int64_t run_with(Execution& execution, BoundStep& step) {
  Launch launch(execution, step);
  const executor::Outcome outcome = executor::run_step(launch, launch.record(), execution.arrays());
  if (!outcome.ok()) [[unlikely]]
    launch.raise(outcome);
  return step.measures ? launch.measure() : outcome.length;
}

}  // namespace

void Execution::take(LocalPointer<Routine> routine) {
  routine_ = std::move(routine);
  arrays_.truncate(0);
  char** array = arrays_.extend(routine_->pipeline.buffers.size());
  for (const Operand& operand : request.operands) *array++ = operand.data;
  if (request.out != nullptr) *array++ = request.out->data;
  while (array != arrays_.end()) *array++ = nullptr;
}

bool Execution::overlaps(const Routine::Hazard& hazard) const {
  const auto& [operand, written] = hazard;
  return executor::overlap(arrays_[operand.buffer] + operand.low, operand.high - operand.low,
                           arrays_[written.buffer] + written.low, written.high - written.low);
}

[[gnu::noinline]] void Execution::separate() {
  constexpr std::size_t kMostKept = 8;
  std::vector<int> overlapping;
  for (const Routine::Hazard& hazard : routine_->hazards) {
    if (overlaps(hazard)) overlapping.push_back(hazard.read.buffer);
  }
  auto& separated = routine_->separated;
  if (separated.size() > kMostKept) separated.clear();
  LocalPointer<Routine>& other = separated[overlapping];
  if (!other) other = LocalPointer<Routine>::make(request, overlapping);
  take(other);
}

inline BoundStep& Execution::bind(std::size_t step) {
  step_number = step;
  const std::shared_ptr<BoundStep>& bound = routine_->bind(step, counts_);
  if (counts_.size() > 0) running_ = bound;
  return *bound;
}

inline void Execution::run(BoundStep& step) {
  const std::int64_t length = routine_->device.type == DeviceType::Cuda
                                  ? run_with<CudaLaunch>(*this, step)
                                  : run_with<CpuLaunch>(*this, step);
  if (step.finds_count()) counts_.push_back(length);
}

void Execution::run() {
  for (const Routine::Hazard& hazard : routine_->hazards) {
    if (overlaps(hazard)) [[unlikely]] {
      separate();
      break;
    }
  }
  for (std::size_t step = 0; step < routine_->size(); ++step) run(bind(step));
  if (was_ready) count_hit();
}

void Execution::rehearse(const std::function<void(BoundStep&)>& visit, bool to_count_last) {
  const std::size_t running =
      to_count_last && routine_->compacts_last() ? routine_->size() - 1 : routine_->counting_steps;
  for (std::size_t at = 0; at < routine_->size(); ++at) {
    BoundStep& step = bind(at);
    visit(step);
    if (at < running) run(step);
  }
}

bool Execution::has_keys(const BoundStep& step) const {
  const std::vector<bool> keys = destination_nodes(step.statement);
  for (std::size_t id = 0; id < keys.size(); ++id) {
    const Node& node = step.statement.nodes[id];
    if (!keys[id] || node.op != Op::Load) continue;
    const auto buffer = static_cast<std::size_t>(node.operand.value());
    if (buffer >= request.operands.size() && arrays_[buffer] == nullptr) return false;
  }
  return true;
}

NewArray Execution::describe(const BoundStep& step, std::int64_t length) {
  const Pipeline& pipeline = routine_->pipeline;
  const Buffer& buffer = pipeline.buffers[step.destination()];
  NewArray array{.dtype = buffer.type.dtype,
                 .shape = step.shape,
                 .strides = step.strides,
                 .bytes = static_cast<std::size_t>(step.record.bytes),
                 .device = routine_->device,
                 .origin = buffer.origin,
                 .buffer = step.destination(),
                 .zeroed = buffer.zeroed};
  if (length < 0) return array;
  shape_.truncate(0);
  shape_.append(step.shape);
  shape_[0] = length;
  array.shape = shape_;
  array.bytes = length * step.record.row_bytes;
  return array;
}

char* Execution::create(const BoundStep& step, const NewArray& array) {
  const int buffer = step.destination();
  if (routine_->pipeline.buffers[buffer].use == Buffer::Use::Result) [[likely]]
    return arrays_[buffer] = host.allocate_result(array);
  scratch_.resize(arrays_.size());
  scratch_[buffer] = array.device.type == DeviceType::Cuda
                         ? cuda::allocate_scratch(host.resources, array.device,
                                                  host.stream(array.device), array.bytes)
                         : allocate_shared(host.resources, array.bytes, array.zeroed);
  return arrays_[buffer] = static_cast<char*>(scratch_[buffer].get());
}

void Execution::check_length(const BoundStep& step, std::int64_t length) const {
  if (!step.creates && request.out->shape[0] != length) {
    fail(ErrorKind::Value, "out has length ", request.out->shape[0], ", but the mask selects ",
         length);
  }
}

}  // namespace indexjit
