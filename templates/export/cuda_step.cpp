#include "templates/export/cuda_step.h"

#include "templates/cuda/host/launcher.h"

namespace indexjit::exported {
namespace {

using executor::Outcome;
using Step = executor::Step<CudaJob>;

/// Far beyond any device, and small enough that sizes in bytes can't overflow.
constexpr int64_t kMaxPoints = int64_t{1} << 54;

/// The start of each step's scratch.
constexpr int64_t kStatusBytes = 256;

bool is_too_large(const cuda::Outline& outline) {
  return outline.positions * outline.width > kMaxPoints;
}

int64_t refuse(Call& call, const char* message, int64_t status = INDEXJIT_EXPORT_VALUE_ERROR) {
  return indexjit_export_refuse(&call, status, message);
}

Outcome from_driver(cuda::Result result) {
  return {.status = result == 0 ? Outcome::Status::Ok : Outcome::Status::DriverError,
          .error = result};
}

/// The executor's target.
class Cuda {
 public:
  Cuda(Call& call, const Step& step, char** arrays, const cuda::Api& api)
      : call_(call),
        arrays_(arrays),
        api_(api),
        context_{.api = &api,
                 .stream = call.options.stream,
                 .warp = kWarp,
                 .arrays = arrays,
                 .fresh = step.fresh,
                 .vacant = step.bytes == 0 ? 1 : 0,
                 .settles = 1,
                 .user = this,
                 .resolve = resolve} {}

  /// Why a kernel could not be had: the driver's error, or that an array is misaligned.
  cuda::Result unloaded = 0;
  bool misaligned = false;
  cuda::Failure failure;

  Outcome create(const Step& step, int64_t length) {
    if (length >= 0 && call_.options.workspace != nullptr) return {};  // `count` has.
    return take(length < 0 ? step.bytes : length * step.row_bytes, arrays_[step.destination]);
  }

  Outcome copy_aside(const executor::Extent& input) { return replace(input, api_.copy_async); }
  Outcome upload(const executor::Extent& list) { return replace(list, api_.upload_async); }

  Outcome run(const Step& step) {
    Outcome outcome = take_scratch(step);
    if (outcome.ok()) outcome = cuda::run(*step.job, context_);
    const bool waits = outcome.ok() && step.job->next_check != nullptr;
    return waits ? cuda::settle(*step.job, context_, failure) : outcome;
  }

  /// In a workspace the result must lie below the scratch, so it takes the most that it can need.
  Outcome count(const Step& step) {
    Outcome taken;
    if (step.creates != 0 && call_.options.workspace != nullptr)
      taken = take(step.bytes, arrays_[step.destination]);
    if (taken.ok()) taken = take_scratch(step);
    return taken.ok() ? cuda::count(*step.job, *step.counter, context_, failure) : taken;
  }

  Outcome compact(const Step& step) { return cuda::compact(*step.job, context_); }

  /// A failure here sticks to the context, where the caller's next wait finds it.
  void release(int64_t buffer) {
    char* block = arrays_[buffer];
    if (block != nullptr && let_go(call_, block)) api_.release_async(block, context_.stream);
  }

 private:
  static void* resolve(void* user, const cuda::Job* job, cuda::Variant variant, int entry) {
    Cuda& self = *static_cast<Cuda*>(user);
    const auto& own = static_cast<const CudaJob&>(*job);
    for (const CudaModule* each = own.modules; each != own.modules + own.module_count; ++each) {
      if (each->skeleton != static_cast<int>(variant.skeleton) ||
          each->alignment != static_cast<int>(variant.alignment)) {
        continue;
      }
      void* function = nullptr;
      self.unloaded = find_kernel(self.api_, *each, entry, function);
      return function;
    }
    self.misaligned = true;
    return nullptr;
  }

  /// Device memory that lasts until it is released, or the call ends.
  Outcome take(int64_t bytes, char*& block) {
    if (bytes == 0) return {};
    if (call_.options.workspace != nullptr) {
      block = allocate(call_, bytes);
      return block != nullptr ? Outcome{} : executor::kNoMemory;
    }
    Held* held = hold(call_);
    if (held == nullptr) return executor::kNoMemory;
    void* memory = nullptr;
    const cuda::Result result = api_.allocate_async(&memory, bytes, context_.stream);
    if (result == 0) block = static_cast<char*>(held->memory = memory);
    return from_driver(result);
  }

  /// The next step may have the same part of a workspace.
  Outcome take_scratch(const Step& step) {
    const int64_t kept = call_.used;
    const bool checks = step.job->next_check != nullptr;
    const int64_t bytes = cuda::workspace_size(*step.job, step.counter, arrays_, kWarp);
    char* block = nullptr;
    const Outcome outcome = take(checks || bytes > 0 ? kStatusBytes + bytes : 0, block);
    call_.used = kept;
    if (checks) context_.status = reinterpret_cast<cuda::Status*>(block);
    if (block != nullptr) context_.workspace = block + kStatusBytes;
    return outcome;
  }

  Outcome replace(const executor::Extent& input, decltype(cuda::Api::copy_async) copy) {
    const char* original = arrays_[input.buffer];
    const Outcome taken = take(input.bytes, arrays_[input.buffer]);
    if (!taken.ok()) return taken;
    return from_driver(copy(arrays_[input.buffer], original, input.bytes, context_.stream));
  }

  Call& call_;
  char** arrays_;
  const cuda::Api& api_;
  cuda::Context context_;
};

const Diagnosis* diagnosis_of(const CudaJob& job, const cuda::Failure& failure) {
  const cuda::Job* check = job.next_check;
  for (unsigned long long at = 0; at < failure.check && check != nullptr; ++at)
    check = check->next_check;
  return check != nullptr ? &static_cast<const CudaJob*>(check)->diagnosis : nullptr;
}

int64_t report_driver(Call& call, const cuda::Api& api, cuda::Result result) {
  const char* message = nullptr;
  api.error_text(result, &message);
  return refuse(
      call, message != nullptr ? message : "the CUDA driver failed",
      result == cuda::kOutOfMemory ? INDEXJIT_EXPORT_MEMORY_ERROR : INDEXJIT_EXPORT_DEVICE_ERROR);
}

}  // namespace

int64_t indexjit_export_cuda_run(Call* call, const Step* step, char** arrays,
                                 const executor::Extent* lists, int64_t list_count) {
  const cuda::Api* api = find_driver();
  if (api == nullptr) {
    return refuse(*call, "NVIDIA's driver (libcuda.so.1) is missing, or older than CUDA 12",
                  INDEXJIT_EXPORT_DEVICE_ERROR);
  }
  int device = 0;
  int warp = 0;
  if (api->current_device(&device) != 0) {
    return refuse(*call, "no usable CUDA context is current on this thread",
                  INDEXJIT_EXPORT_DEVICE_ERROR);
  }
  if (api->device_attribute(&warp, cuda::kWarpSizeAttribute, device) != 0 || warp != kWarp) {
    return refuse(*call, "the kernels are for warps of 32", INDEXJIT_EXPORT_DEVICE_ERROR);
  }
  if (is_too_large(step->job->outline())) {
    return refuse(*call, "the view is too large for CUDA: the limit is 2**54 elements");
  }
  int capturing = 0;
  Outcome outcome = from_driver(api->is_capturing(call->options.stream, &capturing));
  if (capturing != 0 &&
      (step->counter != nullptr || step->job->next_check != nullptr || list_count > 0)) {
    return refuse(*call, "a CUDA graph can't capture a mask, the mode raise, or a list");
  }
  Cuda target(*call, *step, arrays, *api);
  for (int64_t at = 0; at < list_count && outcome.ok(); ++at) outcome = target.upload(lists[at]);
  if (outcome.ok()) outcome = executor::run_step(target, *step, arrays);

  if (target.misaligned)
    return refuse(*call, "an array is not aligned to the size of its elements");
  if (outcome.error != 0)
    return report_driver(*call, *api, target.unloaded != 0 ? target.unloaded : outcome.error);
  return report(*call, outcome, diagnosis_of(*step->job, target.failure));
}

int64_t indexjit_export_cuda_scratch(const int64_t* words, int64_t exact) {
  const cuda::Job job{.words = words};
  return is_too_large(job.outline()) ? 0
                                     : kStatusBytes + cuda::workspace_bound(job, kWarp, exact != 0);
}

int64_t indexjit_export_cuda_end(Call* call, int64_t outcome) {
  while (call->held != nullptr) {
    void* memory = call->held->memory;
    let_go(*call, memory);
    if (memory != nullptr) find_driver()->release_async(memory, call->options.stream);
  }
  return outcome;
}

}  // namespace indexjit::exported
