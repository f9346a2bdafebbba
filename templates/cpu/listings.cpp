// The two strategies that make lists of int64s for groupings: running totals, and a stable sort.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

/// Picoseconds for an entry.
constexpr int64_t kScanCost = 400;
constexpr int64_t kSortCost = 4000;
constexpr int64_t kMaxPieces = 64;
/// A pass writes to this many places at once, each of which keeps a line of the cache busy.
constexpr int kMaxDigitBits = 11;
constexpr int64_t kCountBytes = int64_t{8} << kMaxDigitBits;

int64_t sort_pieces(const Facts& facts) {
  return clamp(facts.positions >> (kMaxDigitBits + 3), 1, kMaxPieces);
}

/// Keys with the numbers of their points. Without `points`, each is at its own number.
struct Pairs {
  int64_t* keys;
  int64_t* points;
};

/// One stable pass, by `bits` bits of the keys from `shift` on. A null `to.keys` drops the keys.
void sort_by_digit(const Context& context, int64_t count, int64_t pieces, int64_t* counts,
                   Pairs from, Pairs to, int shift, int bits) {
  const int64_t digits = int64_t{1} << bits;
  for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(count, pieces, index, 1);
    int64_t* own = counts + index * digits;
    for (int64_t digit = 0; digit < digits; ++digit) own[digit] = 0;
    const int64_t mask = digits - 1;
    const int low = shift;
    for (const int64_t* key = from.keys + piece.begin; key != from.keys + piece.end; ++key)
      ++own[*key >> low & mask];
    return 0;
  });
  int64_t before = 0;
  for (int64_t digit = 0; digit < digits; ++digit) {
    for (int64_t index = 0; index < pieces; ++index) {
      const int64_t own = counts[index * digits + digit];
      counts[index * digits + digit] = before;
      before += own;
    }
  }
  for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(count, pieces, index, 1);
    int64_t* next = counts + index * digits;
    const int64_t mask = digits - 1;
    const int low = shift;
    const Pairs source = from;
    const Pairs target = to;
    for (int64_t at = piece.begin; at < piece.end; ++at) {
      const int64_t key = source.keys[at];
      const int64_t place = next[key >> low & mask]++;
      if (target.keys != nullptr) target.keys[place] = key;
      target.points[place] = source.points != nullptr ? source.points[at] : at;
    }
    return 0;
  });
}

}  // namespace

Status run_scan(const Attempt& attempt) {
  const Context& context = attempt.context;
  const int64_t count = attempt.job.facts.positions;
  // Unsigned, so that the sums wrap.
  auto* entries = reinterpret_cast<uint64_t*>(context.arrays[attempt.job.facts.destination]);
  const int64_t pieces = min(useful_pieces(times(count, kScanCost), context), kMaxPieces);
  uint64_t before[kMaxPieces] = {};
  for_each(context, pieces == 1 ? 1 : pieces - 1, [&](int64_t index) {
    if (pieces == 1) return 0;
    const Piece piece = cut(count, pieces, index, kCacheLine);
    uint64_t sum = 0;
    for (int64_t at = piece.begin; at < piece.end; ++at) sum += entries[at];
    before[index + 1] = sum;
    return 0;
  });
  for (int64_t index = 1; index < pieces; ++index) before[index] += before[index - 1];
  return status_of(for_each(context, pieces, [&](int64_t index) {
    const Piece piece = cut(count, pieces, index, kCacheLine);
    uint64_t sum = before[index];
    for (int64_t at = piece.begin; at < piece.end; ++at) {
      const uint64_t own = entries[at];
      entries[at] = sum;
      sum += own;
    }
    return 0;
  }));
}

int64_t sort_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& /*tuning*/) {
  return min(times(facts.positions, 3 * 8), INT64_MAX / 4) + sort_pieces(facts) * kCountBytes;
}

Status run_sort(const Attempt& attempt) {
  const Job& job = attempt.job;
  const Context& context = attempt.context;
  const int64_t count = job.facts.positions;
  const Kernel list_keys = kernel(job, context, Part::Keys);
  const Scratch scratch(context, sort_bound(job.facts, Strategy::Sort, *context.tuning));
  if (scratch.data() == nullptr) return Status::NoMemory;
  auto* words = reinterpret_cast<int64_t*>(scratch.data());
  auto* order = reinterpret_cast<int64_t*>(context.arrays[job.facts.destination]);
  const int64_t pieces =
      min(useful_pieces(times(count, kSortCost), context), sort_pieces(job.facts));

  // Only the bits in which keys differ need a pass, and none if the keys are in order.
  struct {
    int64_t ones, zeros, first, last;
    bool sorted;
  } found[kMaxPieces];
  const int64_t outcome = for_each(context, pieces, [&](int64_t index) -> int64_t {
    Piece piece = cut(count, pieces, index, 1);
    piece.keys = words + piece.begin;
    if (list_keys(&job, context.arrays, &piece) < 0) return kFailed;
    int64_t ones = 0;
    int64_t zeros = 0;
    int64_t last = 0;
    bool sorted = true;
    for (int64_t at = piece.begin; at < piece.end; ++at) {
      ones |= words[at];
      zeros |= ~words[at];
      sorted &= last <= words[at];
      last = words[at];
    }
    found[index] = {ones, zeros, words[piece.begin], last, sorted};
    return 0;
  });
  if (outcome < 0) return Status::Failed;
  for (int64_t index = 1; index < pieces; ++index) {
    found[0].ones |= found[index].ones;
    found[0].zeros |= found[index].zeros;
    found[0].sorted &= found[index].sorted && found[index - 1].last <= found[index].first;
  }
  if (found[0].sorted) {
    return status_of(for_each(context, pieces, [&](int64_t index) {
      const Piece piece = cut(count, pieces, index, 1);
      for (int64_t at = piece.begin; at < piece.end; ++at) order[at] = at;
      return 0;
    }));
  }

  const int64_t varying = found[0].ones & found[0].zeros;
  const int low = __builtin_ctzll(varying);
  const int span = 64 - __builtin_clzll(varying) - low;
  const int passes = static_cast<int>(divide_up(span, clamp(bits_for(count), 4, kMaxDigitBits)));
  const int bits = static_cast<int>(divide_up(span, passes));
  Pairs from{words, nullptr};
  for (int pass = 0; pass < passes; ++pass) {
    const Pairs to{pass + 1 == passes ? nullptr : words + (pass % 2 == 0 ? count : 0),
                   (passes - pass) % 2 == 1 ? order : words + 2 * count};
    sort_by_digit(context, count, pieces, words + 3 * count, from, to,
                  static_cast<int>(min(low + pass * bits, 63)), bits);
    from = to;
  }
  return Status::Ok;
}

}  // namespace indexjit::cpu
