// The strategy for keys that seldom repeat, as a permutation's or a list of free slots. One pass
// finds the positions whose key has come up before. No two of the others meet, so threads share
// those as they would a read, and each walks its values in order. The repeats follow in order.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

/// A hashed set has this many bits for each position or more, so it takes under 1% for repeats.
constexpr int64_t kBitsPerPosition = 64;
/// The repeats, which one thread writes, may be this fraction of a thread's share.
constexpr int64_t kRepeatsFraction = 4;
/// Each also interrupts the others' stream, so they must be this fraction of all at most.
constexpr int64_t kRareFraction = 32;
/// Fewer repeats say too little about how many more will come.
constexpr int64_t kTellingRepeats = 32;
constexpr int64_t kKeysAtOnce = 512;

/// A bit for each row of the destination, or for each hash of one. Keys that share a bit pass for
/// repeats, which costs only time.
struct KeySet {
  explicit KeySet(const Facts& facts) {
    const int64_t apart = power_of_two_below(bytes_between_keys(facts));
    const int whole = max(bits_for(divide_up(facts.key_span, apart)), 6);
    bits = min(whole, max(bits_for(times(facts.positions, kBitsPerPosition)), 6));
    multiplier =
        bits == whole ? uint64_t{1} << max(64 - whole - bits_for(apart), 0) : kHashMultiplier;
  }

  [[nodiscard]] int64_t bytes() const { return int64_t{1} << (bits - 3); }

  int bits;
  uint64_t multiplier;
};

int64_t most_repeats(const Facts& facts, int64_t threads) {
  return facts.positions / max(kRepeatsFraction * threads, kRareFraction);
}

int64_t scratch_bytes(const Facts& facts, int64_t threads) {
  return KeySet(facts).bytes() + 8 * (most_repeats(facts, threads) + kKeysAtOnce);
}

/// Lists the repeats, and returns how many there are, or `kOverflow` if they would be over `most`.
int64_t find_repeats(const Job& job, const Context& context, uint64_t* seen, int64_t* repeats,
                     int64_t most) {
  const Kernel list_keys = kernel(job, context, Part::Keys);
  const KeySet set(job.facts);
  const int64_t positions = job.facts.positions;
  const int64_t low = job.facts.key_low;
  __builtin_memset(seen, 0, set.bytes());
  int64_t count = 0;
  int64_t keys[kKeysAtOnce];
  for (int64_t begin = 0; begin < positions; begin += kKeysAtOnce) {
    const int64_t end = min(begin + kKeysAtOnce, positions);
    Piece piece{.begin = begin, .end = end, .keys = keys};
    if (list_keys(&job, context.arrays, &piece) < 0) return kFailed;
    for (int64_t at = 0; at < end - begin; ++at) {
      if (keys[at] == kNoKey) continue;
      const uint64_t slot = hash(keys[at] - low, set.bits, set.multiplier);
      const uint64_t word = seen[slot / 64];
      if ((word >> slot % 64 & 1) != 0) [[unlikely]]
        repeats[count++] = begin + at;
      seen[slot / 64] = word | uint64_t{1} << slot % 64;
    }
    // Those of random keys grow with the square of the positions.
    const int64_t growth = count < kTellingRepeats ? 1 : positions / end;
    if (times(count, times(growth, growth)) > most) return kOverflow;
  }
  return count;
}

/// How many of the sorted numbers are less than `bound`.
int64_t count_below(const int64_t* numbers, int64_t count, int64_t bound) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = low + (count - low) / 2;
    numbers[middle] < bound ? low = middle + 1 : count = middle;
  }
  return low;
}

}  // namespace

int64_t distinct_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& tuning) {
  return has_choice(facts, tuning) ? min(scratch_bytes(facts, 1), tuning.round_bytes) : 0;
}

/// Declines if the keys repeat after all.
Status run_distinct(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  if (facts.positions > INT64_MAX / 1024 ||
      scratch_bytes(facts, choice.pieces) > context.tuning->round_bytes)
    return Status::Declined;
  const Scratch scratch(context, scratch_bytes(facts, choice.pieces));
  if (scratch.data() == nullptr) return Status::NoMemory;
  auto* repeats = reinterpret_cast<int64_t*>(scratch.data() + KeySet(facts).bytes());
  const int64_t count = find_repeats(job, context, reinterpret_cast<uint64_t*>(scratch.data()),
                                     repeats, most_repeats(facts, choice.pieces));
  if (count == kOverflow) return Status::Declined;
  if (count < 0 || check_before_writing(job, context) != Status::Ok) return Status::Failed;

  const Kernel direct = kernel(job, context, Part::Direct);
  const Kernel listed = kernel(job, context, Part::Listed);
  const int64_t pieces = useful_pieces(facts.cost, context);
  const int64_t outcome = for_each(context, pieces, [&](int64_t index) -> int64_t {
    const Piece own = cut(facts.positions, pieces, index, 1);
    int64_t next = count_below(repeats, count, own.begin);
    for (Piece piece{.begin = own.begin, .traffic = traffic}; piece.begin < own.end; ++next) {
      piece.end = next < count ? min(repeats[next], own.end) : own.end;
      if (direct(&job, context.arrays, &piece) < 0) return kFailed;
      piece.begin = piece.end + 1;
    }
    return 0;
  });
  if (outcome < 0 || count == 0) return status_of(outcome);
  Piece rest{.end = count, .traffic = traffic, .positions = repeats};
  return status_of(listed(&job, context.arrays, &rest));
}

}  // namespace indexjit::cpu
