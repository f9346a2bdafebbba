// The executor's target for a step on the CPU: gives the driver its threads, memory and kernels.
#pragma once

#include "runtime/call/execution.h"
#include "runtime/cpu/kernels.h"
#include "templates/cpu/driver.h"

namespace indexjit {

/// What the driver would do with the arrays as they are now.
struct Forecast {
  cpu::Statistics statistics;
  cpu::Choice choice;
  std::vector<cpu::Part> parts;  ///< The kernels of the main job that this takes.
  bool streams = false;          ///< The result goes to memory through a small buffer.
};

class CpuLaunch {
 public:
  using Record = executor::Step<cpu::Job>;

  /// As `run_with`. All of a small call's way to the driver is in line there.
  static std::int64_t run_step(Execution& execution, BoundStep& step);

  CpuLaunch(Execution& execution, BoundStep& step);
  CpuLaunch(const CpuLaunch&) = delete;
  CpuLaunch& operator=(const CpuLaunch&) = delete;

  [[nodiscard]] const Record& record() const { return step_.record; }

  /// Zeros that the step would touch all over anyway are left to the driver, in recycled memory,
  /// which is far cheaper than faulting in fresh pages.
  executor::Outcome create(const Record& record, std::int64_t length);
  executor::Outcome run(const Record& record);
  executor::Outcome count(const Record& record);
  executor::Outcome compact(const Record& record);
  /// The int64 that the step has stored.
  std::int64_t measure() const;
  void release(std::int64_t buffer) { execution_.release(buffer); }
  /// Raises the user's error for an outcome other than success.
  [[noreturn]] void raise(const executor::Outcome& outcome);

  Forecast forecast();
  void precompile();

 private:
  [[nodiscard]] bool is_raced() const;
  /// Runs the job in the way that its race asks for, and tells the race how that went.
  cpu::Status run_in_race();
  void create_zeroed(NewArray array);

  Execution& execution_;
  BoundStep& step_;
  cpu::Context context_;
  cpu::Counts counts_;
  std::int64_t failed_bytes_ = 0;
  Patience patience_ = Patience::IfLarge;
};

}  // namespace indexjit
