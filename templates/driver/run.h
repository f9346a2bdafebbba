// The phases of each strategy, and the scratch memory that they take.
#pragma once

#include "templates/driver/sample.h"
#include "templates/driver/support.h"

namespace indexjit::driver {

/// Runs the checks that the job's own kernels would repeat. A strategy calls this before its first
/// write, unless it has been through every index by then. For a fresh destination it does nothing.
Status check_before_writing(const Job& job, const Context& context);

/// The two that make no checks of their own, so that they can run the checks too.
Status run_direct(const Job& job, const Context& context, Traffic traffic);
Status run_columns(const Job& job, const Context& context, int64_t bands, Traffic traffic);

/// Sets the piece's columns to band `index` of the row.
void take_band(const Job& job, const Context& context, int64_t bands, int64_t index, Piece& piece);

Status run_owned(const Job& job, const Context& context, const Sample& sample, int64_t owners,
                 Traffic traffic);
/// Gives `Declined` if the positions are not clustered after all.
Status run_clustered(const Job& job, const Context& context, int64_t threads, Traffic traffic);

/// Some positions of a job, and the address that their keys count from.
struct Share {
  int64_t begin, end;
  char* destination;
};
Status run_partitioned(const Job& job, const Context& context, int64_t threads, const Share& share);
/// For `Listed`, `Last` and `Grouped`.
Status run_lists(const Job& job, const Context& context, const Choice& choice, Traffic traffic);

Status run_private(const Job& job, const Context& context, int64_t copies);
Status run_widened(const Job& job, const Context& context);
/// For `Hot` and `Runs`. Gives `Declined` if the indices have too little pattern for the logs.
Status run_logged(const Job& job, const Context& context, const Choice& choice,
                  const Statistics& statistics);

// The most scratch memory that each takes, with any threads. The others take none.

int64_t partitioned_bytes(const Facts& facts, const Tuning& tuning);
int64_t lists_bytes(const Facts& facts, Strategy strategy, const Tuning& tuning);
int64_t private_bytes(const Facts& facts, int64_t copies);
int64_t logged_bytes(const Facts& facts, const Choice& choice);

}  // namespace indexjit::driver
