// A prepared request in the terms of the CUDA launcher.
#pragma once

#include <deque>

#include "runtime/prepared.h"
#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// A step's job, and the modules that have been found for it. It never moves.
struct Task : Job {
  Task(const Step& step, const Preferences& preferences, int check = -1);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  Program program;
  int check;                          ///< Its place in `Prepared::checks`.
  std::vector<std::int64_t> numbers;  ///< What `words` points at.
  std::vector<std::pair<Variant, std::shared_ptr<KernelEntry>>> modules;
};

struct Jobs {
  explicit Jobs(const Prepared& prepared);

  Task main;
  std::optional<Task> count;
  std::deque<Task> checks;  ///< Only those that can fail.
  std::vector<int> loaded;  ///< The operands that any of them reads.
};

/// The device that a folded request runs on. Arrays in host memory may index an array on a device;
/// any other mix raises.
Device device_of(const Request& request, const Folded& folded);

}  // namespace indexjit::cuda
