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
  Execution(const Request& request, Host& host) : request(request), host(host) {
    take(find_routine(request));
  }

  const Request& request;
  Host& host;
  bool was_ready = true;               ///< Every kernel so far was in memory.
  std::size_t step_number = 0;         ///< Of the step that was bound last.
  std::shared_ptr<cuda::Watch> watch;  ///< Made by the first step with checks on a device.

  [[nodiscard]] Routine& routine() const { return *routine_; }
  /// The address of each buffer; null for one that has no memory.
  [[nodiscard]] char* const* arrays() const { return arrays_.data(); }

  /// Runs all steps, after switching to a routine that allows for any overlap.
  void run();
  /// Binds each step in turn and hands it to `visit`. Only those run that it takes to find the
  /// counts that later ones need; with `to_count_last`, also those before a last step that
  /// compacts.
  void rehearse(const std::function<void(BoundStep&)>& visit, bool to_count_last = false);

  /// Whether the buffers have memory that decide where the step writes, as some don't in a
  /// rehearsal.
  [[nodiscard]] bool has_keys(const BoundStep& step) const;

  /// A step's destination as the host would allocate it. `length` is a compaction's, or -1.
  [[nodiscard]] NewArray describe(const BoundStep& step, std::int64_t length);
  char* create(const BoundStep& step, const NewArray& array);
  void release(std::int64_t buffer) {
    scratch_[buffer].reset();
    arrays_[buffer] = nullptr;
  }
  /// Raises unless the step's destination is new, or has exactly the rows that it has counted.
  void check_length(const BoundStep& step, std::int64_t length) const;

 private:
  void take(LocalPointer<Routine> routine);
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

}  // namespace indexjit
