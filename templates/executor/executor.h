// Runs a pipeline, step by step. The JIT and exports both come through here, on either device. A
// step's numbers may depend on what earlier ones have counted, so the caller hands over each step
// once those have run: the JIT binds it then, and an export's entry point works it out in line.
#pragma once

#include "templates/executor/outcome.h"

namespace indexjit::executor {

/// The bytes of a buffer, from its address on.
struct Extent {
  int64_t buffer, bytes;
};

/// One store of a stage, with its numbers. Generated code builds this as a list of words.
template <class Job>
struct Step {
  const Job* job;      ///< With its checks.
  const Job* counter;  ///< Null unless the job compacts.
  /// For a compaction, `bytes` is the most, and `row_bytes` what each counted row takes.
  int64_t destination, bytes, row_bytes;
  int64_t creates;  ///< The destination is new, and has no memory yet.
  int64_t fresh;    ///< An error may leave it half written.
  /// The inputs that may turn out to share memory with the destination. The JIT has none: it sees
  /// the addresses first, and compiles stages for that case.
  const Extent* exposed;
  int64_t exposed_count;
  const int64_t* released;  ///< The scratch buffers that no later step uses.
  int64_t released_count;
};

inline bool overlap(const char* a, int64_t a_bytes, const char* b, int64_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && first < second + b_bytes && second < first + a_bytes;
}

/// `target` is a device together with the caller's memory. Each of its methods gives an `Outcome`,
/// or throws:
///
///   create(step, length)   gives the destination memory; `length` is a compaction's, or -1
///   copy_aside(extent)     replaces a buffer's address by that of a copy
///   run(step)              makes the checks, and runs the job
///   count(step)            makes the checks, and counts; `compact(step)` then writes
///   release(buffer)        gives nothing
template <class Target, class Job>
[[gnu::always_inline]] inline Outcome run_step(Target& target, const Step<Job>& step,
                                               char* const* arrays) {
  if constexpr (requires { target.copy_aside(*step.exposed); }) {
    for (const Extent* input = step.exposed; input != step.exposed + step.exposed_count; ++input) {
      if (!overlap(arrays[input->buffer], input->bytes, arrays[step.destination], step.bytes))
        continue;
      if (const Outcome copied = target.copy_aside(*input); !copied.ok()) return copied;
    }
  }
  // Only a failure's outcome is copied, since reading one back whole stalls a warm call.
  int64_t length = -1;
  if (step.counter != nullptr) {
    const Outcome counted = target.count(step);
    if (!counted.ok()) return counted;
    length = counted.length;
  }
  if (step.creates != 0) {
    if (const Outcome created = target.create(step, length); !created.ok()) return created;
  }
  const Outcome ran = length < 0 ? target.run(step) : length > 0 ? target.compact(step) : Outcome{};
  for (int64_t at = 0; at < step.released_count; ++at) target.release(step.released[at]);
  if (!ran.ok()) return ran;
  return {.length = length < 0 ? 0 : length};
}

}  // namespace indexjit::executor
