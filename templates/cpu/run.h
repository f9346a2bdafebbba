// What the strategies' phases are given, and the phases that they share.
#pragma once

#include "templates/cpu/sample.h"
#include "templates/cpu/support.h"

namespace indexjit::cpu {

/// One try at running a job with a strategy.
struct Attempt {
  const Job& job;
  const Context& context;
  const Choice& choice;
  const Sample& sample;
  const Statistics& statistics;
  Traffic traffic;
  bool unset = false;  ///< The strategy is to give the destination its start.
};

/// Runs the checks that the job's own kernels would repeat. A strategy calls this before its first
/// write, unless it has been through every index by then. For a fresh destination it does nothing.
Status check_before_writing(const Job& job, const Context& context);

/// Makes no checks of its own, so that it can run the checks too.
Status run_direct(const Job& job, const Context& context, Traffic traffic);
/// Shares out the tiles of a job that has them, and where they are too few, also the slices. Each
/// call gets `whole`, with its own positions and columns.
Status run_tiled(Kernel kernel, const Job& job, const Context& context, const SumPiece& whole);

/// Sets the piece's columns to band `index` of the row.
void take_band(const Job& job, const Context& context, int64_t bands, int64_t index, Piece& piece);

/// Where dealt updates go: to the job's destination, or to copies of it, each of which takes its
/// `cut` of the positions. Copies can't be `unset`, nor be of halves that are rounded once.
struct Target {
  int64_t positions;
  char* destination;   ///< The address that keys count from, in the first copy.
  bool unset = false;  ///< As in `Attempt`.
  int64_t copies = 1;
  int64_t copy_bytes = 0;  ///< From each copy to the next.
  int64_t unit = 1;        ///< Of the cut.
};
Status partition(const Job& job, const Context& context, const Choice& choice,
                 const Target& target);

}  // namespace indexjit::cpu
