// A request, folded and lowered for one layout of its operands. Each belongs to a single thread.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/passes/lower.h"
#include "runtime/kernel_cache.h"
#include "runtime/race.h"
#include "runtime/request.h"

namespace indexjit {

/// A lowered statement, and the kernels that have been found for it. It never moves.
struct Step : driver::Job {
  explicit Step(Lowered lowered);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  Program program;
  std::vector<std::int64_t> numbers;  ///< What `arguments` points at.
  std::array<std::shared_ptr<KernelEntry>, driver::kParts> entries;
};

/// The bytes that an operand occupies, from its address.
struct Footprint {
  int slot;
  std::int64_t low, high;
};

Footprint footprint(const Operand& operand, int slot);

namespace cuda {
struct Jobs;
}

struct Prepared {
  Folded folded;  ///< With its statement simplified.
  std::optional<Step> main, count;
  std::vector<std::unique_ptr<Step>> checks;  ///< One for each of `folded.checks`.

  Extents shape;          ///< Of the destination.
  std::size_t bytes = 0;  ///< Of a new result of that shape.
  Device device;
  std::int64_t work = 0;        ///< Estimated picoseconds on one CPU thread, with the checks.
  Footprint written{};          ///< Empty for a new result.
  std::vector<Footprint> read;  ///< The arrays that are loaded from once writing has begun.

  Preferences preferences;
  std::array<std::unique_ptr<Race>, 2> races;  ///< For one thread, and for several.
  bool precompiled = false;                    ///< Even the kernels that only a race would try.
  std::shared_ptr<cuda::Jobs> cuda;            ///< Made at the first launch on a device.
};

/// The last `position_lists` operands are positions of masks. Recent results are remembered per
/// thread by the tape and the operands' layouts, so a warm call folds nothing.
std::shared_ptr<Prepared> prepare(const Request& request, int position_lists);

/// As `prepare`, without the memory.
std::shared_ptr<Prepared> prepare_afresh(const Request& request, int position_lists);

}  // namespace indexjit
