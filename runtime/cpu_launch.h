// Runs a prepared call on the CPU: gives the driver its threads, memory and kernels.
#pragma once

#include "runtime/prepared.h"
#include "templates/driver/driver.h"

namespace indexjit {

/// What the driver would do with the arrays as they are now.
struct Forecast {
  driver::Statistics statistics;
  driver::Choice choice;
  std::vector<driver::Part> parts;  ///< The kernels of the main step that this takes.
};

/// Each method raises the user's error if an index or an allocation fails.
class CpuLaunch {
 public:
  /// `arrays` has a place for each operand, and then one for the destination.
  CpuLaunch(const Request& request, Prepared& prepared, Host& host, char* const* arrays);
  CpuLaunch(const CpuLaunch&) = delete;
  CpuLaunch& operator=(const CpuLaunch&) = delete;

  /// Has the host allocate the result. Zeros that the call would touch all over anyway are written
  /// here, into recycled memory, which is far cheaper than faulting in fresh pages.
  char* allocate_result(NewArray array);

  /// `fresh` if the destination may be left half written by an error.
  void run(bool fresh);
  /// The length of a compaction's result; `compact` then writes it.
  std::int64_t count();
  void compact();

  Forecast forecast();
  void precompile();

 private:
  [[nodiscard]] bool is_raced() const;
  /// Runs the job in the way that its race asks for, and tells the race how that went.
  driver::Status run_in_race();
  void finish(driver::Status status);

  const Request& request_;
  Prepared& prepared_;
  Host& host_;
  driver::Context context_;
  driver::Counts counts_;
  std::int64_t failed_bytes_ = 0;
  bool eager_ = false;
  bool was_ready_ = true;
};

}  // namespace indexjit
