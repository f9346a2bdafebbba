#include "templates/cpu/start.h"

#include "templates/cpu/schedule.h"

namespace indexjit::cpu {

int64_t bytes_to_start(const Job& job, const Context& context) {
  const Facts& facts = job.facts;
  if (context.uncleared_bytes != 0) return context.uncleared_bytes;
  const bool kernel_runs = facts.positions != 0 && facts.width != 0;
  return facts.kernel_starts != 0 && kernel_runs ? 0 : facts.unset_bytes;
}

void start_range(const Job& job, const Context& context, int64_t begin, int64_t end) {
  if (begin >= end) return;
  char* first = context.arrays[job.facts.destination] + begin;
  if (context.uncleared_bytes != 0 || job.facts.starts_at_zero != 0) {
    __builtin_memset(first, 0, end - begin);
  } else {
    fill_identity(first, end - begin, job.facts);
  }
}

void start_whole(const Job& job, const Context& context) {
  constexpr int64_t kByteCost = 20;  // Picoseconds.
  const int64_t bytes = bytes_to_start(job, context);
  if (bytes == 0) return;
  const int64_t pieces = useful_pieces(times(bytes, kByteCost), context);
  for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(bytes, pieces, index, kCacheLine);
    start_range(job, context, piece.begin, piece.end);
    return 0;
  });
}

}  // namespace indexjit::cpu
