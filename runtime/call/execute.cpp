// What can be asked of a request, other than to run or explain it.
#include "runtime/call/execution.h"
#include "runtime/cpu/launch.h"
#include "runtime/cuda/launch.h"

namespace indexjit {
namespace {

/// Calls `use` with the launch that suits the routine's device.
auto with_launch(Execution& execution, BoundStep& step, auto use) {
  return execution.routine().device.type == DeviceType::Cuda ? use(CudaLaunch(execution, step))
                                                             : use(CpuLaunch(execution, step));
}

}  // namespace

Description describe(const Request& request, Host& host, bool count_last) {
  Execution execution(request, host);
  const Pipeline& pipeline = execution.routine().pipeline;
  const int result = pipeline.returned()[0];
  const Buffer& buffer = pipeline.buffers[result];
  Description description{.dtype = buffer.type.dtype,
                          .origin = buffer.use == Buffer::Use::Argument ? result : buffer.origin};
  // A last mask may be made of anything before it.
  const auto visit = [&](BoundStep& step) {
    if (step.destination() != result) return;
    description.shape = step.shape;
    if (step.count < 0 || !count_last) return;
    description.shape[0] = with_launch(execution, step, [](auto&& launch) {
      const executor::Outcome outcome = launch.count(launch.record());
      if (!outcome.ok()) launch.raise(outcome);
      return outcome.length;
    });
  };
  execution.rehearse(visit, count_last);
  return description;
}

Needs needs_of(const Request& request) {
  const LocalPointer<Routine> routine = find_routine(request);
  const Pipeline& pipeline = routine->pipeline;
  std::vector<int> origins;
  for (const int result : pipeline.results) {
    const bool is_new = result >= 0 && pipeline.buffers[result].is_new();
    origins.push_back(is_new ? pipeline.buffers[result].origin : result);
  }
  return {.results = pipeline.results,
          .row_lists = pipeline.row_lists,
          .origins = std::move(origins),
          .loaded = routine->loaded};
}

void precompile(const Request& request, Host& host) {
  Execution execution(request, host);
  execution.rehearse([&](BoundStep& step) {
    with_launch(execution, step, [](auto&& launch) { launch.precompile(); });
  });
}

}  // namespace indexjit
