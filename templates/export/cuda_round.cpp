#include "templates/export/cuda_round.h"

#include "templates/cuda/host/launcher.h"

namespace indexjit::exported {
namespace {

using Status = cuda::Outcome::Status;

/// An entry of the list `Call::held`.
struct Held {
  void* memory;
  char* next;
};

/// Far beyond any device, and small enough that sizes in bytes can't overflow.
constexpr int64_t kMaxPoints = int64_t{1} << 54;

bool is_too_large(const cuda::Facts& facts) { return facts.positions * facts.width > kMaxPoints; }

int64_t refuse(Call& call, const char* message, int64_t status = INDEXJIT_EXPORT_VALUE_ERROR) {
  return indexjit_export_refuse(&call, status, message);
}

/// A method that returns false has put the negative of a status in `failure_`.
class Runner {
 public:
  Runner(Call& call, const CudaRound& round, char** arrays, const cuda::Api& api)
      : call_(call),
        round_(round),
        arrays_(arrays),
        api_(api),
        context_{.api = &api,
                 .stream = call.options.stream,
                 .warp = kWarp,
                 .arrays = arrays,
                 .fresh = round.operands.writes != Writes::InPlace ? 1 : 0,
                 .user = this,
                 .resolve = resolve} {}

  /// In a workspace, what later rounds need lies below the scratch, so that this can be given back.
  int64_t run() {
    const bool counts_first = round_.counter != nullptr && call_.options.workspace == nullptr;
    if (!suits_stream() || !separate_inputs() || !upload_lists() ||
        !provide_destination(counts_first ? 0 : round_.operands.bytes)) {
      return failure_;
    }
    const int64_t kept = call_.used;
    const int64_t bytes = cuda::workspace_size(*round_.job, round_.counter, arrays_, kWarp);
    if (!take(bytes, context_.workspace)) return failure_;
    call_.used = kept;
    if (round_.counter == nullptr) return succeeds(cuda::run(*round_.job, context_)) ? 0 : failure_;

    const cuda::Outcome counted = cuda::count(*round_.job, *round_.counter, context_);
    const bool done = succeeds(counted) &&
                      provide_destination(counts_first ? counted.length * round_.row_bytes : 0) &&
                      (counted.length == 0 || succeeds(cuda::compact(*round_.job, context_)));
    return done ? counted.length : failure_;
  }

 private:
  static void* resolve(void* user, const cuda::Job* job, cuda::Variant variant, int entry) {
    Runner& self = *static_cast<Runner*>(user);
    const auto& own = static_cast<const CudaJob&>(*job);
    for (const CudaModule* each = own.modules; each != own.modules + own.module_count; ++each) {
      if (each->part != static_cast<int>(variant.part) ||
          each->alignment != static_cast<int>(variant.alignment)) {
        continue;
      }
      void* function = nullptr;
      self.succeeds(find_kernel(self.api_, *each, entry, function));
      return function;
    }
    self.fail(refuse(self.call_, "an array is not aligned to the size of its elements"));
    return nullptr;
  }

  bool fail(int64_t failure) {
    failure_ = failure;
    return false;
  }

  bool succeeds(cuda::Result result) {
    if (result == 0) return true;
    const char* message = nullptr;
    api_.error_text(result, &message);
    return fail(refuse(call_, message != nullptr ? message : "the CUDA driver failed",
                       result == cuda::kOutOfMemory ? INDEXJIT_EXPORT_MEMORY_ERROR
                                                    : INDEXJIT_EXPORT_DEVICE_ERROR));
  }

  bool succeeds(const cuda::Outcome& outcome) {
    if (failure_ != 0 || !succeeds(outcome.error)) return false;
    if (outcome.status == Status::Ok) return true;
    if (outcome.status == Status::TooLarge) return fail(refuse(call_, cuda::kTooManyKeys));
    if (outcome.check == nullptr) {
      return fail(refuse(call_, kChangedIndex, INDEXJIT_EXPORT_INDEX_ERROR));
    }
    const auto& check = static_cast<const CudaJob&>(*outcome.check);
    return fail(report(call_, check.status,
                       {check.message, outcome.position, static_cast<int64_t>(outcome.index),
                        check.axis, check.axis_size}));
  }

  bool suits_stream() {
    int capturing = 0;
    if (!succeeds(api_.is_capturing(context_.stream, &capturing))) return false;
    if (capturing == 0 || (round_.counter == nullptr && round_.job->next_check == nullptr &&
                           round_.list_count == 0)) {
      return true;
    }
    return fail(refuse(call_, "a CUDA graph can't capture a mask, the mode raise, or a list"));
  }

  /// Device memory that lasts until the call ends.
  bool take(int64_t bytes, char*& block) {
    if (bytes == 0) return true;
    if (call_.options.workspace != nullptr) {
      block = allocate(call_, bytes);
      return block != nullptr || fail(report_no_memory(call_));
    }
    auto* held = static_cast<Held*>(__builtin_malloc(sizeof(Held)));
    if (held == nullptr) return fail(report_no_memory(call_));
    *held = {nullptr, call_.held};
    call_.held = reinterpret_cast<char*>(held);
    void* memory = nullptr;
    if (!succeeds(api_.allocate_async(&memory, bytes, context_.stream))) return false;
    block = static_cast<char*>(held->memory = memory);
    return true;
  }

  /// Replaces an input by a copy on the device.
  bool replace(const Input& input, decltype(cuda::Api::copy_async) copy) {
    const char* original = arrays_[input.slot];
    return take(input.bytes, arrays_[input.slot]) &&
           succeeds(copy(arrays_[input.slot], original, input.bytes, context_.stream));
  }

  bool separate_inputs() {
    const Operands& operands = round_.operands;
    for (int64_t at = 0; at < operands.input_count; ++at) {
      const Input& input = operands.inputs[at];
      if (overlaps(operands, input, arrays_) && !replace(input, api_.copy_async)) return false;
    }
    return true;
  }

  bool upload_lists() {
    for (int64_t at = 0; at < round_.list_count; ++at) {
      if (!replace(round_.lists[at], api_.upload_async)) return false;
    }
    return true;
  }

  bool provide_destination(int64_t bytes) {
    return round_.operands.writes != Writes::Temporary ||
           take(bytes, arrays_[round_.operands.destination]);
  }

  Call& call_;
  const CudaRound& round_;
  char** arrays_;
  const cuda::Api& api_;
  cuda::Context context_;
  int64_t failure_ = 0;
};

}  // namespace

int64_t indexjit_export_cuda_run(Call* call, const CudaRound* round, char** arrays) {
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
  if (is_too_large(round->job->facts())) {
    return refuse(*call, "the view is too large for CUDA: the limit is 2**54 elements");
  }
  return Runner(*call, *round, arrays, *api).run();
}

int64_t indexjit_export_cuda_scratch(const int64_t* words, int64_t exact) {
  const cuda::Job job{.words = words};
  return is_too_large(job.facts()) ? 0 : cuda::workspace_bound(job, kWarp, exact != 0);
}

int64_t indexjit_export_cuda_end(Call* call, int64_t outcome) {
  while (auto* held = reinterpret_cast<Held*>(call->held)) {
    call->held = held->next;
    // A failure here sticks to the context, where the caller's next wait finds it.
    if (held->memory != nullptr) find_driver()->release_async(held->memory, call->options.stream);
    __builtin_free(held);
  }
  return outcome;
}

}  // namespace indexjit::exported
