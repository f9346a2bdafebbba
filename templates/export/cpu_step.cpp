#include "templates/export/cpu_step.h"

#include "templates/cpu/scratch_bound.h"
#include "templates/cpu/support.h"

namespace indexjit::exported {
namespace {

using executor::Outcome;
using Step = executor::Step<CpuJob>;

constexpr int64_t kAssumedThreads = 8;
constexpr int64_t kMaxThreads = 1024;
constexpr cpu::Tuning kTuning;

cpu::Context context_for(Call& call, char* const* arrays, bool fresh) {
  const indexjit_export_options& options = call.options;
  const int64_t threads = options.threads > 0 ? options.threads : kAssumedThreads;
  return {
      .arrays = arrays,
      .fresh = fresh ? 1 : 0,
      .threads = options.parallel_for != nullptr ? cpu::min(threads, kMaxThreads) : 1,
      .tuning = &kTuning,
      .forced = 0,
      .variation = nullptr,
      .user = &call,
      .parallel_for =
          [](void* user, int64_t count, cpu::Task task, void* closure) {
            const indexjit_export_options& own = static_cast<Call*>(user)->options;
            own.parallel_for(own.user, count, task, closure);
          },
      .allocate = [](void* user, int64_t bytes) -> void* {
        return allocate(*static_cast<Call*>(user), bytes);
      },
      .release =
          [](void* user, void* block, int64_t bytes) {
            release(*static_cast<Call*>(user), static_cast<char*>(block), bytes);
          },
      .resolve = nullptr,  // An export holds every kernel that its jobs allow.
  };
}

/// The executor's target.
class Cpu {
 public:
  Cpu(Call& call, const Step& step, char** arrays)  // NOLINT(*-member-init): `count` fills it.
      : call_(call), arrays_(arrays), context_(context_for(call, arrays, step.fresh != 0)) {}

  Outcome create(const Step& step, int64_t length) {
    return take(length < 0 ? step.bytes : length * step.row_bytes, step.destination);
  }

  Outcome copy_aside(const executor::Extent& input) {
    const char* original = arrays_[input.buffer];
    const Outcome outcome = take(input.bytes, input.buffer);
    if (outcome.ok()) __builtin_memcpy(arrays_[input.buffer], original, input.bytes);
    return outcome;
  }

  /// In fill mode a write to an empty array has positions, and nowhere to merge them.
  Outcome run(const Step& step) {
    return outcome_of((step.bytes == 0 ? cpu::verify : cpu::run)(*step.job, context_), *step.job,
                      context_);
  }

  Outcome count(const Step& step) {
    Outcome outcome =
        outcome_of(cpu::count(*step.job, *step.counter, context_, counts_), *step.job, context_);
    outcome.length = counts_.total();
    return outcome;
  }

  Outcome compact(const Step& step) {
    return outcome_of(cpu::compact(*step.job, context_, counts_), *step.job, context_);
  }

  /// A workspace is a stack, so its buffers stay until the call ends.
  void release(int64_t buffer) {
    char* block = arrays_[buffer];
    if (block != nullptr && let_go(call_, block)) exported::release(call_, block, 0);
  }

 private:
  Outcome take(int64_t bytes, int64_t buffer) {
    if (bytes == 0) return {};
    Held* held = call_.options.workspace == nullptr ? hold(call_) : nullptr;
    if (held == nullptr && call_.options.workspace == nullptr) return executor::kNoMemory;
    arrays_[buffer] = allocate(call_, bytes);
    if (held != nullptr) held->memory = arrays_[buffer];
    return arrays_[buffer] != nullptr ? Outcome{} : executor::kNoMemory;
  }

  Call& call_;
  char** arrays_;
  const cpu::Context context_;
  cpu::Counts counts_;
};

}  // namespace

int64_t indexjit_export_run(Call* call, const Step* step, char** arrays) {
  Cpu target(*call, *step, arrays);
  const Outcome outcome = executor::run_step(target, *step, arrays);
  const auto* check = static_cast<const CpuJob*>(static_cast<const cpu::Job*>(outcome.check));
  return report(*call, outcome, check != nullptr ? &check->diagnosis : nullptr);
}

int64_t indexjit_export_end(Call* call, int64_t outcome) {
  while (call->held != nullptr) {
    auto* block = static_cast<char*>(call->held->memory);
    let_go(*call, block);
    if (block != nullptr) release(*call, block, 0);
  }
  return outcome;
}

int64_t indexjit_export_scratch(const cpu::Facts* facts) {
  return cpu::scratch_bound(*facts, kTuning);
}

}  // namespace indexjit::exported
