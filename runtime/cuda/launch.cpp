#include "runtime/cuda/launch.h"

#include <algorithm>

#include "compiler/ir/error.h"
#include "runtime/call/diagnose.h"

namespace indexjit {
namespace {

using cuda::Alignment;
using cuda::Skeleton;

using executor::Outcome;

cuda::Jobs& jobs_of(BoundStep& step) {
  if (!step.cuda) step.cuda = std::make_shared<cuda::Jobs>(step);
  return *step.cuda;
}

}  // namespace

CudaLaunch::CudaLaunch(Execution& execution, BoundStep& step)
    : execution_(execution),
      step_(step),
      jobs_(jobs_of(step)),
      gpu_(cuda::gpu(execution.routine().device.index)),
      context_{.api = &cuda::api(),
               .stream = execution.host.stream(execution.routine().device),
               .warp = gpu_.warp,
               .fresh = step.record.fresh,
               .user = this,
               .resolve =
                   [](void* user, const cuda::Job* job, cuda::Variant variant, int entry) {
                     auto& own =
                         const_cast<cuda::LoadedJob&>(static_cast<const cuda::LoadedJob&>(*job));
                     return static_cast<CudaLaunch*>(user)->function(own, variant, entry);
                   }},
      current_(gpu_),
      arrays_(execution.arrays(),
              execution.arrays() + execution.routine().pipeline.buffers.size()) {
  context_.arrays = arrays_.data();
  int status = 0;
  cuda::check(cuda::api().is_capturing(context_.stream, &status), "use the stream");
  capturing_ = status != 0;
  if (capturing_) require_bounded(execution.routine().pipeline, "in a CUDA graph");
}

Outcome CudaLaunch::create(const Record& record, std::int64_t length) {
  NewArray array = execution_.describe(step_, length);
  if (std::exchange(array.zeroed, false)) context_.clear = static_cast<std::int64_t>(array.bytes);
  arrays_[record.destination] = execution_.create(step_, array);
  return {};
}

/// The copy keeps the array's place within 16 bytes, and so the kernels that `precompile` chose.
char* CudaLaunch::upload(int slot) {
  const Operand& operand = execution_.request.operands[slot];
  const auto [_, low, high] = footprint(operand, slot);
  // The driver reads pinned memory later, when the caller may have changed it; this is pageable.
  const std::vector<char> bytes(operand.data + low, operand.data + high);
  const std::size_t skew = reinterpret_cast<std::uintptr_t>(operand.data + low) % 16;
  scratch_.push_back(cuda::allocate_scratch(execution_.host.resources, execution_.routine().device,
                                            context_.stream, skew + bytes.size()));
  char* const copy = static_cast<char*>(scratch_.back().get()) + skew;
  cuda::check(cuda::api().upload_async(copy, bytes.data(), bytes.size(), context_.stream),
              "copy an index array to the device");
  return copy - low;
}

void CudaLaunch::begin(bool waits) {
  if (waits && capturing_) {
    fail(ErrorKind::Value,
         "masks and mode=\"raise\" wait for the device, so a CUDA graph can't capture them");
  }
  if (waits) execution_.host.will_take_long();
  const std::span<const Operand> operands = execution_.request.operands;
  for (const int slot : step_.loaded) {
    if (slot >= std::ssize(operands) || operands[slot].device != Device{}) continue;
    if (capturing_) {
      fail(ErrorKind::Value,
           "a CUDA graph can capture a call only if all its arrays are on the device");
    }
    arrays_[slot] = upload(slot);
  }
  const std::int64_t bytes =
      cuda::workspace_size(jobs_.main, jobs_.record.counter, arrays_.data(), gpu_.warp);
  if (bytes == 0) return;
  scratch_.push_back(cuda::allocate_scratch(execution_.host.resources, execution_.routine().device,
                                            context_.stream, bytes));
  context_.workspace = static_cast<char*>(scratch_.back().get());
}

void* CudaLaunch::function(cuda::LoadedJob& own, cuda::Variant variant, int entry) {
  auto found = std::ranges::find(own.modules, variant, [](const auto& pair) { return pair.first; });
  if (found == own.modules.end()) {
    found = own.modules.emplace(found, variant, cuda::find_module(own.program, variant, gpu_));
  }
  auto* module = static_cast<cuda::Module*>(found->second->code.load());
  if (module == nullptr) {
    if (capturing_) {
      fail(ErrorKind::Value,
           "a CUDA graph can capture a call only once it is prepared, or has run");
    }
    execution_.was_ready = false;
    execution_.host.will_take_long();
    module = &cuda::build_module(*found->second, own.program, variant, gpu_);
  }
  if (capturing_) module->captured = true;
  return module->functions[entry];
}

void CudaLaunch::raise(const Outcome& outcome) const {
  cuda::check(outcome.error, "run a kernel");
  if (outcome.status == Outcome::Status::TooLarge) fail(ErrorKind::Value, cuda::kTooManyKeys);
  const auto* check =
      static_cast<const cuda::LoadedJob*>(static_cast<const cuda::Job*>(outcome.check));
  raise_failure(execution_.request, check != nullptr ? &step_.checks[check->check] : nullptr,
                outcome);
}

Outcome CudaLaunch::run(const Record& record) {
  begin(!jobs_.checks.empty());
  return cuda::run(*record.job, context_);
}

Outcome CudaLaunch::count(const Record& record) {
  begin(true);
  const Outcome outcome = cuda::count(*record.job, *record.counter, context_);
  if (outcome.ok()) execution_.check_length(step_, outcome.length);
  return outcome;
}

std::int64_t CudaLaunch::measure() {
  execution_.host.will_take_long();
  std::int64_t value = 0;
  const cuda::Result copied = cuda::api().download_async(&value, arrays_[step_.destination()],
                                                         sizeof value, context_.stream);
  cuda::check(cuda::api().synchronize_stream(context_.stream), "find a size");
  cuda::check(copied, "find a size");
  return value;
}

/// A new array has no address yet, which counts as an aligned one.
void CudaLaunch::precompile() {
  const auto compile = [&](cuda::LoadedJob& own) {
    const cuda::Choice choice = cuda::choose(own, arrays_.data(), gpu_.warp);
    if (choice.empty) return;
    function(own, choice.variant, 0);
    if (choice.sorts()) function(own, {Skeleton::Sort, Alignment::Elements}, 0);
  };
  compile(jobs_.main);
  if (jobs_.counter) compile(*jobs_.counter);
  for (cuda::LoadedJob& check : jobs_.checks) compile(check);
}

}  // namespace indexjit
