// Finds what made a job fail. Kernels only report that something did.
#include "templates/cpu/support.h"

namespace indexjit::cpu {
namespace {

using executor::Outcome;

bool fails(const Job& check, const Context& context, Piece piece) {
  return kernel(check, context, Part::Direct)(&check, context.arrays, &piece) < 0;
}

/// `check` fails somewhere.
int64_t first_failure(const Job& check, const Context& context) {
  int64_t low = 0;
  for (int64_t high = check.facts.positions; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    (fails(check, context, {.begin = low, .end = middle}) ? high : low) = middle;
  }
  return low;
}

}  // namespace

Outcome explain_failure(Status status, const Job& job, const Context& context) {
  if (status == Status::NoMemory) return executor::kNoMemory;
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    if (check->facts.positions == 0 || !fails(*check, context, {.end = check->facts.positions}))
      continue;
    const int64_t position = first_failure(*check, context);
    int64_t index = 0;
    fails(*check, context, {.begin = position, .end = position + 1, .keys = &index});
    return {.status = Outcome::Status::Failed,
            .check = check,
            .position = position,
            .index = static_cast<uint64_t>(index)};
  }
  return {.status = Outcome::Status::Failed};
}

}  // namespace indexjit::cpu
