#include "runtime/cuda/launch.h"

#include <algorithm>

#include "compiler/ir/error.h"
#include "runtime/diagnose.h"

namespace indexjit {
namespace {

using cuda::Alignment;
using cuda::Part;

cuda::Jobs& jobs_of(Prepared& prepared) {
  if (!prepared.cuda) prepared.cuda = std::make_shared<cuda::Jobs>(prepared);
  return *prepared.cuda;
}

}  // namespace

CudaLaunch::CudaLaunch(const Request& request, Prepared& prepared, Host& host, char* const* arrays)
    : request_(request),
      prepared_(prepared),
      host_(host),
      given_(arrays),
      jobs_(jobs_of(prepared)),
      gpu_(cuda::gpu(prepared.device.index)),
      context_{.api = &cuda::api(),
               .stream = host.stream(prepared.device),
               .warp = gpu_.warp,
               .user = this,
               .resolve =
                   [](void* user, const cuda::Job* job, cuda::Variant variant, int entry) {
                     auto& task = const_cast<cuda::Task&>(static_cast<const cuda::Task&>(*job));
                     return static_cast<CudaLaunch*>(user)->function(task, variant, entry);
                   }},
      current_(gpu_),
      arrays_(arrays, arrays + request.operands.size() + 1) {
  context_.arrays = arrays_.data();
  int status = 0;
  cuda::check(cuda::api().is_capturing(context_.stream, &status), "use the stream");
  capturing_ = status != 0;
}

char* CudaLaunch::allocate_result(NewArray array) {
  if (std::exchange(array.zeroed, false)) context_.clear = static_cast<std::int64_t>(array.bytes);
  return host_.allocate_result(array);
}

/// The copy keeps the array's place within 16 bytes, and so the kernels that `precompile` chose.
char* CudaLaunch::upload(int slot) {
  const Operand& operand = request_.operands[slot];
  const auto [_, low, high] = footprint(operand, slot);
  // The driver reads pinned memory later, when the caller may have changed it; this is pageable.
  const std::vector<char> bytes(operand.data + low, operand.data + high);
  const std::size_t skew = reinterpret_cast<std::uintptr_t>(operand.data + low) % 16;
  scratch_.push_back(cuda::allocate_scratch(host_.resources, prepared_.device, context_.stream,
                                            skew + bytes.size()));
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
  if (waits) host_.will_take_long();
  for (const int slot : jobs_.loaded) {
    if (request_.operands[slot].device != Device{}) continue;
    if (capturing_) {
      fail(ErrorKind::Value,
           "a CUDA graph can capture a call only if all its arrays are on the device");
    }
    arrays_[slot] = upload(slot);
  }
  arrays_.back() = given_[arrays_.size() - 1];
  const std::int64_t bytes = cuda::workspace_size(jobs_.main, jobs_.count ? &*jobs_.count : nullptr,
                                                  arrays_.data(), gpu_.warp);
  if (bytes == 0) return;
  scratch_.push_back(
      cuda::allocate_scratch(host_.resources, prepared_.device, context_.stream, bytes));
  context_.workspace = static_cast<char*>(scratch_.back().get());
}

void* CudaLaunch::function(cuda::Task& task, cuda::Variant variant, int entry) {
  auto found =
      std::ranges::find(task.modules, variant, [](const auto& pair) { return pair.first; });
  if (found == task.modules.end()) {
    found = task.modules.emplace(found, variant, cuda::find_module(task.program, variant, gpu_));
  }
  auto* module = static_cast<cuda::Module*>(found->second->code.load());
  if (module == nullptr) {
    if (capturing_) {
      fail(ErrorKind::Value,
           "a CUDA graph can capture a call only once it is prepared, or has run");
    }
    was_ready_ = false;
    host_.will_take_long();
    module = &cuda::build_module(*found->second, task.program, variant, gpu_);
  }
  if (capturing_) module->captured = true;
  return module->functions[entry];
}

void CudaLaunch::finish(const cuda::Outcome& outcome) const {
  using Status = cuda::Outcome::Status;
  cuda::check(outcome.error, "run a kernel");
  if (outcome.status == Status::Ok) return;
  if (outcome.status == Status::TooLarge) fail(ErrorKind::Value, cuda::kTooManyKeys);
  if (outcome.check == nullptr) {
    fail(ErrorKind::Index, "an index was out of bounds, and other work has changed it since");
  }
  const auto& task = static_cast<const cuda::Task&>(*outcome.check);
  const auto& nodes = task.program.statement.nodes;
  const bool is_signed = nodes[nodes.back().a].dtype.kind == Kind::Int;
  raise_failure(request_, prepared_, task.check, outcome.position,
                is_signed ? __int128{static_cast<std::int64_t>(outcome.index)} : outcome.index);
}

void CudaLaunch::run(bool fresh) {
  begin(!jobs_.checks.empty());
  context_.fresh = fresh ? 1 : 0;
  finish(cuda::run(jobs_.main, context_));
  if (was_ready_) count_hit();
}

std::int64_t CudaLaunch::count() {
  begin(true);
  const cuda::Outcome outcome = cuda::count(jobs_.main, *jobs_.count, context_);
  finish(outcome);
  length_ = outcome.length;
  return length_;
}

void CudaLaunch::compact() {
  arrays_.back() = given_[arrays_.size() - 1];
  if (length_ > 0) finish(cuda::compact(jobs_.main, context_));
  if (was_ready_) count_hit();
}

void CudaLaunch::precompile() {
  const bool in_place = request_.verb != Verb::Get && request_.verb != Verb::Grad && !request_.copy;
  if (request_.out == nullptr && !in_place) arrays_.back() = nullptr;  // A new array is aligned.
  const auto compile = [&](cuda::Task& task) {
    const cuda::Choice choice = cuda::choose(task, arrays_.data(), gpu_.warp);
    if (choice.empty) return;
    function(task, choice.variant, 0);
    if (choice.sorts()) function(task, {Part::Sort, Alignment::Elements}, 0);
  };
  compile(jobs_.main);
  if (jobs_.count) compile(*jobs_.count);
  for (cuda::Task& check : jobs_.checks) compile(check);
}

}  // namespace indexjit
