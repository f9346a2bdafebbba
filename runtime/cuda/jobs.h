// A bound step in the terms of the CUDA launcher.
#pragma once

#include <deque>

#include "compiler/cuda/print.h"
#include "runtime/call/routine.h"
#include "runtime/cuda/failures.h"
#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// A job, and the modules that have been found for it. It never moves.
struct LoadedJob : Job {
  LoadedJob(const CpuJob& lowered, const Preferences& preferences);
  LoadedJob(const LoadedJob&) = delete;
  LoadedJob& operator=(const LoadedJob&) = delete;

  Program program;
  std::vector<const Program*> programs{&program};  ///< What its modules are made of.
  std::vector<std::int64_t> numbers;               ///< What `words` points at.
  std::vector<std::pair<Variant, std::shared_ptr<KernelEntry>>> modules;
};

struct Jobs {
  explicit Jobs(const BoundStep& step);

  LoadedJob main;
  std::optional<LoadedJob> counter;
  std::deque<LoadedJob> checks;  ///< Only those that can fail.
  executor::Step<Job> record;
  std::shared_ptr<const Suspects> suspects;  ///< For the names of the latest request.
  bool checks_loaded = false;
};

/// The device that a request runs on. Arrays in host memory may index an array on a device;
/// any other mix raises.
Device device_of(const Request& request, const Pipeline& pipeline);

}  // namespace indexjit::cuda
