#include "runtime/call/execution.h"

#include "compiler/ir/error.h"
#include "runtime/cpu/launch.h"
#include "runtime/cuda/launch.h"
#include "runtime/system/memory.h"

namespace indexjit {
namespace {

[[gnu::noinline]] std::int64_t run_on_cuda(Execution& execution, BoundStep& step) {
  return run_with<CudaLaunch>(execution, step);
}

}  // namespace

inline bool Execution::overlaps(const Routine::Hazard& hazard) const {
  const auto& [operand, written] = hazard;
  return executor::overlap(arrays_[operand.buffer] + operand.low, operand.high - operand.low,
                           arrays_[written.buffer] + written.low, written.high - written.low);
}

[[gnu::noinline]] void Execution::separate() {
  constexpr std::size_t kMostKept = 8;
  std::vector<Routine::Overlap> overlapping;
  for (const Routine::Hazard& hazard : routine_->hazards) {
    const int read = hazard.read.buffer;
    if (overlaps(hazard))
      overlapping.push_back({read, arrays_[read] == arrays_[hazard.written.buffer]});
  }
  auto& separated = routine_->separated;
  if (separated.size() > kMostKept) separated.clear();
  LocalPointer<Routine>& other = separated[overlapping];
  if (!other) other = LocalPointer<Routine>::make(request, overlapping);
  routine_ = LocalPointer<Routine>(other);
  find_arrays();
}

inline BoundStep& Execution::bind(std::size_t step) {
  step_number = step;
  const std::shared_ptr<BoundStep>& bound = routine_->bind(step, counts_);
  if (counts_.size() > 0) running_ = bound;
  return *bound;
}

inline void Execution::run(BoundStep& step) {
  const std::int64_t length = routine_->device.type == DeviceType::Cuda
                                  ? run_on_cuda(*this, step)
                                  : CpuLaunch::run_step(*this, step);
  if (step.finds_count()) counts_.push_back(length);
}

[[gnu::always_inline]] inline void Execution::run() {
  for (const Routine::Hazard& hazard : routine_->hazards) {
    if (overlaps(hazard)) [[unlikely]] {
      separate();
      break;
    }
  }
  for (std::size_t step = 0; step < routine_->size(); ++step) run(bind(step));
  if (was_ready) count_hit();
}

[[gnu::hot]] void execute(const Request& request, Host& host) { Execution(request, host).run(); }

void Execution::rehearse(const std::function<void(BoundStep&)>& visit, bool to_count_last) {
  const std::size_t running =
      to_count_last && routine_->compacts_last() ? routine_->size() - 1 : routine_->counting_steps;
  // A derivative is explained without its upstreams. No count depends on them.
  const std::vector<Buffer>& buffers = routine_->pipeline.buffers;
  std::vector<bool> absent(buffers.size());
  for (std::size_t at = request.operands.size(); at < absent.size(); ++at)
    absent[at] = buffers[at].use == Buffer::Use::Argument;
  const auto is_absent = [&](int buffer) -> bool { return absent[buffer]; };
  for (std::size_t at = 0; at < routine_->size(); ++at) {
    BoundStep& step = bind(at);
    visit(step);
    if (std::ranges::any_of(step.loaded, is_absent)) absent[step.destination()] = true;
    if (at < running && !is_absent(step.destination())) run(step);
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

void Execution::shorten(NewArray& array, const BoundStep& step, std::int64_t length) {
  shape_.truncate(0);
  shape_.append(step.shape);
  shape_[0] = length;
  array.shape = shape_;
  array.bytes = length * step.record.row_bytes;
}

char* Execution::create_scratch(const NewArray& array) {
  scratch_.resize(arrays_.size());
  std::shared_ptr<void>& scratch = scratch_[array.buffer];
  scratch = array.device.type == DeviceType::Cuda
                ? cuda::allocate_scratch(host.resources, array.device, host.stream(array.device),
                                         array.bytes)
                : allocate_shared(host.resources, array.bytes, array.zeroed);
  return static_cast<char*>(scratch.get());
}

void Execution::check_length(const BoundStep& step, std::int64_t length) const {
  if (!step.creates && request.out->shape[0] != length) {
    fail(ErrorKind::Value, "out has length ", request.out->shape[0], ", but the mask selects ",
         length);
  }
}

}  // namespace indexjit
