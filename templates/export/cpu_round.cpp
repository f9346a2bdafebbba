#include "templates/export/cpu_round.h"

#include "templates/driver/scratch_bound.h"
#include "templates/driver/support.h"

namespace indexjit::exported {
namespace {

using driver::Job;
using driver::Status;

constexpr int64_t kAssumedThreads = 8;
constexpr int64_t kMaxThreads = 1024;
constexpr driver::Tuning kTuning;

driver::Context context_for(Call& call, char* const* arrays, bool fresh) {
  const indexjit_export_options& options = call.options;
  const int64_t threads = options.threads > 0 ? options.threads : kAssumedThreads;
  return {
      .arrays = arrays,
      .fresh = fresh ? 1 : 0,
      .threads = options.parallel_for != nullptr ? driver::min(threads, kMaxThreads) : 1,
      .tuning = &kTuning,
      .forced = 0,
      .variation = nullptr,
      .user = &call,
      .parallel_for =
          [](void* user, int64_t count, driver::Task task, void* closure) {
            const indexjit_export_options& own = static_cast<Call*>(user)->options;
            own.parallel_for(own.user, count, task, closure);
          },
      .allocate = [](void* user, int64_t bytes) -> void* {
        return allocate(*static_cast<Call*>(user), bytes);
      },
      .release =
          [](void* user, void* block, int64_t bytes) {
            release(*static_cast<Call*>(user), static_cast<char*>(block), bytes);
          },
      .resolve = nullptr,  // An export holds every kernel that its jobs allow.
  };
}

/// Replaces each input that shares memory with the destination by a copy.
bool separate_inputs(Call& call, const Operands& operands, char** arrays) {
  for (int64_t at = 0; at < operands.input_count; ++at) {
    if (!overlaps(operands, operands.inputs[at], arrays)) continue;
    const auto [slot, bytes] = operands.inputs[at];
    char* copy = hold(call, bytes);
    if (copy == nullptr) return false;
    __builtin_memcpy(copy, arrays[slot], bytes);
    arrays[slot] = copy;
  }
  return true;
}

bool fails(const Job& job, char* const* arrays, int64_t begin, int64_t end) {
  driver::Piece piece{.begin = begin, .end = end};
  return job.kernels[static_cast<int>(driver::Part::Direct)](&job, arrays, &piece) < 0;
}

/// `check` fails somewhere.
int64_t first_failure(const Job& check, char* const* arrays) {
  int64_t low = 0;
  for (int64_t high = check.facts.positions; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    (fails(check, arrays, low, middle) ? high : low) = middle;
  }
  return low;
}

[[gnu::cold]] int64_t diagnose(Call& call, const CpuRound& round, char** arrays, Status status) {
  if (status == Status::NoMemory) return report_no_memory(call);
  const Diagnosis* diagnosis = round.diagnoses;
  for (const Job* check = round.job->next_check; check != nullptr;
       check = check->next_check, ++diagnosis) {
    if (check->facts.positions == 0 || !fails(*check, arrays, 0, check->facts.positions)) continue;
    indexjit_export_error details{diagnosis->message, first_failure(*check, arrays), 0,
                                  diagnosis->axis, diagnosis->axis_size};
    if (diagnosis->probe == nullptr) {
      return report(call, INDEXJIT_EXPORT_ZERO_DIVISION_ERROR, details);
    }
    arrays[round.operands.destination + 1] = reinterpret_cast<char*>(&details.index);
    fails(*diagnosis->probe, arrays, details.position, details.position + 1);
    return report(call, INDEXJIT_EXPORT_INDEX_ERROR, details);
  }
  return indexjit_export_refuse(&call, INDEXJIT_EXPORT_INDEX_ERROR, kChangedIndex);
}

bool provide_destination(Call& call, const Operands& operands, char** arrays, int64_t bytes) {
  if (operands.writes != Writes::Temporary || bytes == 0) return true;
  return (arrays[operands.destination] = hold(call, bytes)) != nullptr;
}

int64_t count_and_compact(Call& call, const CpuRound& round, char** arrays,
                          const driver::Context& context) {
  driver::Counts counts;
  Status status = driver::count(*round.job, *round.counter, context, counts);
  if (status != Status::Ok) return diagnose(call, round, arrays, status);
  if (!provide_destination(call, round.operands, arrays, counts.total() * round.row_bytes)) {
    return report_no_memory(call);
  }
  status = driver::compact(*round.job, context, counts);
  return status == Status::Ok ? counts.total() : diagnose(call, round, arrays, status);
}

}  // namespace

int64_t indexjit_export_run(Call* call, const CpuRound* round, char** arrays) {
  const Operands& operands = round->operands;
  if (!separate_inputs(*call, operands, arrays)) return report_no_memory(*call);
  const driver::Context context = context_for(*call, arrays, operands.writes != Writes::InPlace);
  if (round->counter != nullptr) return count_and_compact(*call, *round, arrays, context);
  if (!provide_destination(*call, operands, arrays, operands.bytes)) return report_no_memory(*call);
  // In fill mode a write to an empty array has positions, and nowhere to merge them.
  const Status status = operands.bytes == 0 ? driver::verify(*round->job, context)
                                            : driver::run(*round->job, context);
  return status == Status::Ok ? 0 : diagnose(*call, *round, arrays, status);
}

int64_t indexjit_export_scratch(const driver::Facts* facts) {
  return driver::scratch_bound(*facts, kTuning);
}

}  // namespace indexjit::exported
