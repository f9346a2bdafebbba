// The strategy for reductions whose keys come in segments. The positions are cut into chunks, by
// their number alone. A cut moves back to the start of a segment that fits in a chunk, so that one
// is reduced whole. A longer one is cut, and its later parts are merged in order. So threads share
// elements, not segments, and the bits don't depend on them.
#include "templates/cpu/reach.h"
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

/// These decide how a long sum rounds. A chunk has about so many bytes of rows, and at least so
/// many positions, which bounds the rows to merge beside those read.
constexpr int64_t kChunkBytes = 64 << 10;
constexpr int64_t kMinChunk = 256;
constexpr int64_t kMaxChunks = 2048;

/// A band of columns takes the lines beside it from other cores, so rows are cut only as far as it
/// takes to have so many tasks.
constexpr int64_t kBandedTasksPerThread = 2;

int64_t chunk_length(const Facts& facts) {
  return max(max(kChunkBytes / max(row_bytes(facts), 8), kMinChunk),
             divide_up(facts.positions, kMaxChunks));
}

/// For each of so many chunks a key, and then for each a row.
int64_t log_bytes(const Facts& facts, int64_t chunks) {
  return min(times(chunks, min(row_bytes(facts), INT64_MAX / 2) + 8), INT64_MAX / 4) +
         2 * kCacheLine;
}

/// Where a chunk begins, and the end and the length of any segment that it goes on with.
struct Cut {
  int64_t begin, shared_end = 0, shared_length = 0;
};

/// How many offsets are at most the element. That is likely to be a little over `guess`.
int64_t count_ended(const Facts& facts, const Context& context, int64_t element, int64_t guess) {
  const auto has_ended = [&](int64_t at) { return segment_start(facts, context, at) <= element; };
  int64_t low = 0;
  int64_t high = facts.segments + 1;
  if (guess > 0 && has_ended(guess - 1)) {
    int64_t step = 16;
    for (low = guess; low + step < high && has_ended(low + step); step *= 2) low += step + 1;
    high = min(low + step, high);
  }
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    has_ended(middle) ? low = middle + 1 : high = middle;
  }
  return low;
}

/// `ended` is the last result of `count_ended`, or 0.
Cut cut_near(const Facts& facts, const Context& context, int64_t chunk, int64_t position,
             int64_t& ended) {
  if (position >= facts.positions) return {facts.positions};
  const int64_t origin = position - position % facts.slice;
  int64_t first = 0;
  int64_t last = facts.slice;
  if (facts.offsets >= 0) {
    const auto offset = [&](int64_t segment) { return segment_start(facts, context, segment); };
    const int64_t element = position - origin;
    ended = count_ended(facts, context, element, ended);
    if (ended == 0 || ended > facts.segments) return {position};
    first = clamp(offset(ended - 1), 0, element);
    last = clamp(offset(ended), element + 1, facts.slice);
  }
  if (last - first <= chunk || origin + first == position) return {origin + first};
  return {position, origin + last, last - first};
}

template <class T>
void divide_row(char* row, int64_t width, int64_t divisor) {
  T* totals = reinterpret_cast<T*>(row);
  for (int64_t column = 0; column < width; ++column) totals[column] /= static_cast<T>(divisor);
}

/// What the chunks leave behind of the segments that they cut.
struct Log {
  int64_t* keys;     ///< For each chunk, that of any segment which it goes on with,
  char* rows;        ///< and its totals for that.
  char* unfinished;  ///< If the job rounds: for each chunk, the totals of a segment that begins
                     ///< there.
};

/// Merges the logged rows of each segment that was cut, and does what the kernel does to the
/// totals of a whole one.
void merge_and_finish(const Job& job, const Context& context, const Log& log, int64_t chunks) {
  const Facts& facts = job.facts;
  char* destination = context.arrays[facts.destination];
  const int64_t chunk = chunk_length(facts);
  int64_t ended = 0;
  for (int64_t first = 1, last = 0; first < chunks; first = last) {
    const int64_t key = log.keys[first];
    for (last = first + 1; last < chunks && log.keys[last] == key;) ++last;
    if (key == kNoKey) continue;
    char* row =
        facts.rounds != 0 ? log.unfinished + (first - 1) * row_bytes(facts) : destination + key;
    for (int64_t index = first; index < last; ++index) log.keys[index] = 0;
    SumPiece sum{
        .piece = {.begin = first, .end = last, .last_column = facts.width, .keys = log.keys},
        .totals = log.rows,
        .width = facts.width,
        .destination = row};
    kernel(job, context, Part::Merge)(&job, context.arrays, &sum.piece);
    if (facts.averages != 0) {
      const int64_t length = cut_near(facts, context, chunk, first * chunk, ended).shared_length;
      (facts.item_size == 4 ? divide_row<float> : divide_row<double>)(row, facts.width, length);
    }
    if (facts.rounds == 0) continue;
    SumPiece whole{
        .piece = {.end = facts.width}, .totals = row, .destination = destination + key / 2};
    kernel(job, context, Part::Round)(&job, context.arrays, &whole.piece);
  }
}

}  // namespace

int64_t segmented_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& /*tuning*/) {
  return log_bytes(facts,
                   (1 + facts.rounds) * min(divide_up(facts.positions, kMinChunk), kMaxChunks));
}

Status run_segmented(const Attempt& attempt) {
  const Job& job = attempt.job;
  const Context& context = attempt.context;
  const Facts& facts = job.facts;
  if (check_before_writing(job, context) != Status::Ok) return Status::Failed;
  const Kernel reduce = kernel(job, context, Part::Segments);
  const int64_t chunk = chunk_length(facts);
  const int64_t chunks = divide_up(facts.positions, chunk);
  const int64_t logged = facts.slice > chunk ? chunks : 0;
  const Scratch scratch(context, log_bytes(facts, logged + facts.rounds * chunks));
  if (scratch.data() == nullptr) return Status::NoMemory;
  char* rows = scratch.data() + round_up(8 * logged, kCacheLine);
  const Log log{.keys = reinterpret_cast<int64_t*>(scratch.data()),
                .rows = rows,
                .unfinished = rows + logged * row_bytes(facts)};
  for (int64_t index = 0; index < logged; ++index) log.keys[index] = kNoKey;

  const int64_t pieces = useful_pieces(facts.cost, context);
  const int64_t shares = min(pieces, chunks);
  const int64_t most_bands = min(pieces, kBandedTasksPerThread * context.threads) / shares;
  const int64_t bands =
      facts.banded != 0 ? clamp(row_bytes(facts) / (8 * kMinBandBytes), 1, most_bands) : 1;
  const int64_t reach = cheapest_reach(facts, context);
  const int64_t outcome = for_each(context, shares * bands, [&](int64_t task) -> int64_t {
    const int64_t share = task / bands;
    const int64_t last = chunks * (share + 1) / shares;
    int64_t reached = chunks * share / shares;
    int64_t ended = 0;
    Cut next = cut_near(facts, context, chunk, reached * chunk, ended);
    while (reached < last) {
      const int64_t index = reached;
      const Cut own = next;
      do {  // One call goes on to the next cut that is within a segment.
        next = cut_near(facts, context, chunk, ++reached * chunk, ended);
      } while (reached < last && next.shared_end == 0);
      int64_t key = kNoKey;
      SegmentPiece piece{
          .piece = {.begin = own.begin,
                    .end = next.begin,
                    .traffic = attempt.traffic,
                    .keys = &key},
          .shared_end = own.shared_end,
          .totals = rows + (logged != 0 ? index * row_bytes(facts) : 0),
          .unfinished = log.unfinished + facts.rounds * (reached - 1) * row_bytes(facts),
          .reach = reach};
      take_band(job, context, bands, task % bands, piece.piece);
      if (own.shared_end != 0) {
        const int64_t words[2] = {facts.identity_low, facts.identity_high};
        for (int64_t column = piece.piece.first_column; column < piece.piece.last_column; ++column)
          __builtin_memcpy(piece.totals + column * facts.item_size, words, facts.item_size);
      }
      if (reduce(&job, context.arrays, &piece.piece) < 0) return kFailed;
      if (own.shared_end != 0 && task % bands == 0) log.keys[index] = key;
    }
    return 0;
  });
  if (outcome < 0) return Status::Failed;
  merge_and_finish(job, context, log, logged);
  return Status::Ok;
}

}  // namespace indexjit::cpu
