// A request's pipeline for one layout of its operands. Each routine belongs to a single thread.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/passes/steps.h"
#include "runtime/call/request.h"
#include "runtime/cpu/job.h"
#include "runtime/cpu/race.h"
#include "runtime/system/local_pointer.h"
#include "templates/executor/executor.h"

namespace indexjit {

namespace cuda {
struct Jobs;
}

/// A step with the counts of earlier ones filled in, lowered to jobs. It never moves.
struct BoundStep : Step {
  /// `destination` is bound too. For a step that compacts, it has its largest shape.
  BoundStep(Step step, const Buffer& destination, const Preferences& wishes);
  BoundStep(const BoundStep&) = delete;
  BoundStep& operator=(const BoundStep&) = delete;

  Extents counts;  ///< Those that it is bound to.
  Extents shape;
  Extents strides;  ///< Of a new destination; empty for C order.
  Preferences preferences;
  /// For `explain`: the statement before simplifying, if that has expanded a function.
  std::unique_ptr<Statement> unexpanded;
  std::optional<CpuJob> main;
  std::unique_ptr<CpuJob> counter;
  std::vector<std::unique_ptr<CpuJob>> check_jobs;  ///< One for each of `checks`.
  std::int64_t work = 0;  ///< Estimated picoseconds on one CPU thread, with the checks.

  std::vector<std::int64_t> released_words;
  executor::Step<cpu::Job> record{};

  std::array<std::unique_ptr<Race>, 2> races;  ///< For one thread, and for several.
  bool precompiled = false;                    ///< Even the kernels that only a race would try.
  std::shared_ptr<cuda::Jobs> cuda;            ///< Made at the first launch on a device.
};

/// The bytes that an operand occupies, from its address.
struct Footprint {
  int buffer = 0;
  std::int64_t low = 0, high = 0;
};

Footprint footprint(const Operand& operand, int buffer);

class Routine {
 public:
  /// An operand that shares memory with a destination.
  struct Overlap {
    int read;
    bool coincides;  ///< It has the same address too.

    friend auto operator<=>(const Overlap&, const Overlap&) = default;
  };

  explicit Routine(const Request& request, std::span<const Overlap> overlaps = {});

  /// How many steps there are.
  [[nodiscard]] std::size_t size() const { return bound_.size(); }
  [[nodiscard]] bool compacts_last() const { return !steps_.empty() && steps_.back().count >= 0; }
  /// A step, given the counts of all earlier ones. Raises if they break one of its requirements.
  const std::shared_ptr<BoundStep>& bind(std::size_t step, std::span<const std::int64_t> counts) {
    return counts.empty() && !bound_[step].empty() ? bound_[step][0] : bind_anew(step, counts);
  }

  Pipeline pipeline;  ///< Without its stages, which have become the steps.
  Device device;
  std::vector<int> loaded;  ///< Of a derivative: the operands that it reads, in ascending order.

  /// An operand that is read once writing has begun, and memory that is written by then.
  struct Hazard {
    Footprint read, written;
  };
  std::vector<Hazard> hazards;
  /// How many steps, from the first on, it takes to find all counts that later ones need.
  std::size_t counting_steps = 0;
  /// The routines for each set of operands that has overlapped a destination.
  std::map<std::vector<Overlap>, LocalPointer<Routine>> separated;

 private:
  const std::shared_ptr<BoundStep>& bind_anew(std::size_t step,
                                              std::span<const std::int64_t> counts);

  std::vector<Step> steps_;
  std::vector<std::vector<std::shared_ptr<BoundStep>>> bound_;  ///< For each step, oldest first.
  Preferences preferences_;
};

/// Recent routines are remembered per thread by the tokens and the operands' layouts, so a warm
/// call folds nothing.
LocalPointer<Routine> find_routine(const Request& request);

OperandType type_of(const Operand& operand);
Source source_of(const Request& request);

}  // namespace indexjit
