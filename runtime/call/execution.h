// One request on its way through its routine's steps, with the memory of its buffers.
#pragma once

#include "runtime/call/routine.h"
#include "runtime/system/inline_vector.h"

namespace indexjit {

namespace cuda {
struct Watch;
}

class Execution {
 public:
  Execution(const Request& request, Host& host)
      : request(request), host(host), routine_(find_routine(request)) {
    find_arrays();
  }

  const Request& request;
  Host& host;
  bool was_ready = true;               ///< Every kernel so far was in memory.
  std::size_t step_number = 0;         ///< Of the step that was bound last.
  std::shared_ptr<cuda::Watch> watch;  ///< Made by the first step with checks on a device.

  [[nodiscard]] Routine& routine() const { return *routine_; }
  /// The address of each buffer; null for one that has no memory.
  [[nodiscard]] char* const* arrays() const { return arrays_.data(); }

  /// Binds each step in turn and hands it to `visit`. Only those run that it takes to find the
  /// counts that later ones need; with `to_count_last`, also those before a last step that
  /// compacts.
  void rehearse(const std::function<void(BoundStep&)>& visit, bool to_count_last = false);

  /// Whether the buffers have memory that decide where the step writes, as some don't in a
  /// rehearsal.
  [[nodiscard]] bool has_keys(const BoundStep& step) const;

  /// A step's destination as the host would allocate it. `length` is a compaction's, or -1.
  [[nodiscard]] NewArray describe(const BoundStep& step, std::int64_t length) {
    const Buffer& buffer = routine_->pipeline.buffers[step.record.destination];
    NewArray array{.dtype = buffer.type.dtype,
                   .shape = step.shape,
                   .strides = step.strides,
                   .bytes = static_cast<std::size_t>(step.record.bytes),
                   .device = routine_->device,
                   .origin = buffer.origin,
                   .buffer = static_cast<int>(step.record.destination),
                   .zeroed = buffer.zeroed};
    if (length >= 0) shorten(array, step, length);
    return array;
  }
  char* create(const NewArray& array) {
    const bool is_result = routine_->pipeline.buffers[array.buffer].use == Buffer::Use::Result;
    return arrays_[array.buffer] = is_result ? host.allocate_result(array) : create_scratch(array);
  }
  void release(std::int64_t buffer) {
    scratch_[buffer].reset();
    arrays_[buffer] = nullptr;
  }
  /// Raises unless the step's destination is new, or has exactly the rows that it has counted.
  void check_length(const BoundStep& step, std::int64_t length) const;

 private:
  friend void execute(const Request& request, Host& host);

  /// Runs all steps, after switching to a routine that allows for any overlap.
  void run();
  void find_arrays() {
    arrays_.truncate(0);
    char** array = arrays_.extend(routine_->pipeline.buffers.size());
    for (const Operand& operand : request.operands) *array++ = operand.data;
    if (request.out != nullptr) *array++ = request.out->data;
    std::fill(array, arrays_.end(), nullptr);
  }
  void shorten(NewArray& array, const BoundStep& step, std::int64_t length);
  char* create_scratch(const NewArray& array);
  [[nodiscard]] bool overlaps(const Routine::Hazard& hazard) const;
  void separate();
  BoundStep& bind(std::size_t step);
  void run(BoundStep& step);

  LocalPointer<Routine> routine_;
  InlineVector<char*, 12> arrays_;
  InlineVector<std::int64_t, 4> counts_;
  InlineVector<std::int64_t, 8> shape_;
  std::vector<std::shared_ptr<void>> scratch_;
  /// A call from within this one, as by a finaliser, may evict the step from the routine.
  std::shared_ptr<BoundStep> running_;
};

/// Runs the step on the device of `Launch`, and gives what it has counted.
template <class Launch>
[[gnu::always_inline]] inline std::int64_t run_with(Execution& execution, BoundStep& step) {
  Launch launch(execution, step);
  const executor::Outcome outcome = executor::run_step(launch, launch.record(), execution.arrays());
  if (!outcome.ok()) [[unlikely]]
    launch.raise(outcome);
  return step.measures ? launch.measure() : outcome.length;
}

}  // namespace indexjit
