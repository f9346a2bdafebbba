// The strategies that sum each piece of the positions in a log of keys and totals, which are then
// merged.
#include "templates/cpu/merge.h"
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/summation.h"

namespace indexjit::cpu {
namespace {

/// A log holds one entry per this many positions; with more, summing in order is as fast.
constexpr int64_t kPositionsPerHotEntry = 16;
constexpr int64_t kPositionsPerRun = 8, kPositionsPerShortRun = 3;
constexpr int64_t kMostSecondLogBytes = int64_t{32} << 20;
constexpr int64_t kSpareEntries = 256;
/// Every item of a window has an entry, so it may be only this much wider than the keys are many.
constexpr int64_t kItemsPerKey = 3;
constexpr int64_t kMaxWindowItems = 256;

constexpr int64_t kSlots = int64_t{1} << kHotTableBits;
/// No key, and made of equal bytes, so that `memset` can clear the table in the CPU's own vectors.
constexpr auto kFreeSlot = static_cast<int64_t>(0x8080808080808080);
/// With this many keys, the table forgets them all. One that comes up again gets a new entry.
constexpr int64_t kMaxHashedKeys = kSlots / 4;
/// Among more keys than this, hardly any multiplier gives each a slot of its own.
constexpr int64_t kMaxPerfectKeys = 144;

/// A piece that sums by key. Which slot a key has changes nothing but the speed.
struct Hasher {
  HotPiece hot;
  const Facts* facts;
  int64_t first_hashed, logged;  ///< The entries that are in the table.
  int64_t collisions;  ///< Misses of keys that have an entry, since the multiplier was chosen.
  uint64_t first_multiplier;

  [[nodiscard]] int64_t entry_bytes() const {
    return hot.sum.copies * hot.sum.width * facts->accumulator_size;
  }

  /// Where the key is, or the free slot for it.
  [[nodiscard]] uint64_t slot_of(int64_t key) const {
    uint64_t slot = hash(key, kHotTableBits, hot.multiplier);
    while (hot.slot_keys[slot] != kFreeSlot && hot.slot_keys[slot] != key)
      slot = (slot + 1) % kSlots;
    return slot;
  }

  void enter(int64_t entry) {
    const uint64_t slot = slot_of(hot.sum.piece.keys[entry]);
    hot.slot_keys[slot] = hot.sum.piece.keys[entry];
    hot.slot_totals[slot] = hot.sum.totals + entry * entry_bytes();
  }

  /// A piece whose keys all lie in its window needs no table. So until the first miss the
  /// multiplier is 0, and only the slot that this gives is cleared.
  void open_table() {
    __builtin_memset(hot.slot_keys, kFreeSlot & 0xff, sizeof hot.slot_keys);
    hot.multiplier = first_multiplier;
  }

  void empty_table() {
    // In reverse, so that each key is still found behind those that displaced it.
    for (int64_t entry = logged; entry-- > first_hashed;) {
      hot.slot_keys[slot_of(hot.sum.piece.keys[entry])] = kFreeSlot;
    }
  }

  void try_another_multiplier() {
    empty_table();
    hot.multiplier *= kHashMultiplier;
    for (int64_t entry = first_hashed; entry < logged; ++entry) enter(entry);
    collisions = 0;
  }
};

char* find_or_log(HotPiece* piece, int64_t key) {
  auto& hasher = *reinterpret_cast<Hasher*>(piece);
  if (piece->multiplier == 0) hasher.open_table();
  const int64_t keys = hasher.logged - hasher.first_hashed;
  if (const uint64_t slot = hasher.slot_of(key); piece->slot_keys[slot] == key) {
    char* totals = piece->slot_totals[slot];
    if (slot == hash(key, kHotTableBits, piece->multiplier)) return totals;  // `Part::Held` asks.
    // A new multiplier costs about as much as one collision for every four keys.
    if (keys <= kMaxPerfectKeys && ++hasher.collisions > keys / 4) hasher.try_another_multiplier();
    return totals;
  }
  if (hasher.logged == piece->sum.capacity) return nullptr;
  if (keys == kMaxHashedKeys) {
    hasher.empty_table();
    hasher.first_hashed = hasher.logged;
  }
  const int64_t entry = hasher.logged++;
  char* totals = piece->sum.totals + entry * hasher.entry_bytes();
  fill_identity(totals, hasher.entry_bytes(), *hasher.facts);
  piece->sum.piece.keys[entry] = key;
  hasher.enter(entry);
  return totals;
}

/// Items from the key `low` on.
struct Window {
  int64_t low = 0, items = 0;
};

/// The entries of a window count against the log's capacity, and so decide when it overflows. That
/// is why only a sample that the summation asked for may place one.
Window window_for(const Facts& facts, const Statistics& statistics) {
  if (facts.width != 1 || !summation_wants_sample(facts) || !allows(facts, Strategy::Private) ||
      statistics.lowest > statistics.highest) {
    return {};
  }
  // The sample may have missed a few keys at each end.
  const int64_t margin = statistics.lone_runs * facts.item_size;
  const int64_t low = max(statistics.lowest - margin, facts.key_low);
  const int64_t high = min(statistics.highest + margin, facts.key_low + facts.key_span - 1);
  const int64_t items = (high - low) / facts.item_size + 1;
  return items <= min(kItemsPerKey * statistics.distinct, kMaxWindowItems) ? Window{low, items}
                                                                           : Window{};
}

/// Pieces hand the `multiplier` on, since one that suits the keys takes a while to find.
int64_t sum_by_key(Kernel hot, const Job& job, const Context& context, const SumPiece& share,
                   Window window, uint64_t& multiplier) {
  Hasher hasher;  // Without an initialiser, which would clear `slot_totals` too.
  hasher.hot.sum = share;
  hasher.first_multiplier = __atomic_load_n(&multiplier, __ATOMIC_RELAXED);
  hasher.hot.multiplier = 0;
  hasher.hot.slot_keys[0] = kFreeSlot;
  hasher.hot.miss = find_or_log;
  hasher.facts = &job.facts;
  hasher.hot.window_low = window.low;
  hasher.hot.window_bytes = window.items * job.facts.item_size;
  hasher.first_hashed = hasher.logged = window.items;
  hasher.collisions = 0;
  fill_identity(share.totals, window.items * hasher.entry_bytes(), job.facts);
  for (int64_t item = 0; item < window.items; ++item)
    share.piece.keys[item] = window.low + item * job.facts.item_size;
  const int64_t outcome = hot(&job, context.arrays, &hasher.hot.sum.piece);
  if (hasher.hot.multiplier != 0 && hasher.hot.multiplier != hasher.first_multiplier)
    __atomic_store_n(&multiplier, hasher.hot.multiplier, __ATOMIC_RELAXED);
  return outcome < 0 ? outcome : hasher.logged;
}

struct LogLayout {
  int64_t copies, width, capacity;
  int64_t key_bytes, bytes;  ///< Of one piece's log, whose keys come first.
};

/// With room for an entry for each so many positions, and for some more.
LogLayout log_layout(const Facts& facts, const Choice& choice, int64_t positions_per_entry,
                     bool has_copies = false) {
  const bool narrow = has_narrow_totals(facts);
  const int64_t copies = has_copies ? hot_copies(facts.accumulator_size) : 1;
  const int64_t width = narrow ? facts.width : round_up(facts.width, 16);
  const int64_t length = divide_up(facts.positions, choice.pieces);
  const int64_t capacity =
      length / max(positions_per_entry, facts.run) +
      (narrow ? kSpareEntries + kMaxWindowItems : min(kSpareEntries, length / 4 + 1));
  const int64_t key_bytes = round_up(capacity * 8, kCacheLine);
  const int64_t log_bytes =
      key_bytes + round_up(capacity * copies * width * facts.accumulator_size, kCacheLine);
  return {copies, width, capacity, key_bytes, log_bytes};
}

LogLayout first_layout(const Facts& facts, const Choice& choice, bool short_runs, bool has_copies) {
  if (choice.strategy == Strategy::Hot) {
    // Narrow rows that do without copies have room to spare, for runs shorter than the sample's.
    const bool roomy = has_narrow_totals(facts) && !has_copies;
    return log_layout(facts, choice, roomy ? kPositionsPerRun : kPositionsPerHotEntry, has_copies);
  }
  return log_layout(facts, choice, short_runs ? kPositionsPerShortRun : kPositionsPerRun);
}

/// Skewed runs are short in some pieces. So many of those may start over with a log that can't
/// fill.
int64_t most_second_logs(const Facts& facts, const Choice& choice) {
  if (choice.strategy == Strategy::Hot) return 0;
  return min(kMostSecondLogBytes / log_layout(facts, choice, 1).bytes, choice.pieces);
}

}  // namespace

int64_t logged_bound(const Facts& facts, Strategy strategy, const Tuning& /*tuning*/) {
  if (!is_large(facts)) return 0;
  // Without statistics there are the most logs. Fewer can take more, since each rounds its size.
  int64_t most = 0;
  for (Choice choice{strategy, summation_pieces(facts, {}, strategy)}; choice.pieces > 0;
       choice.pieces /= 2) {
    const LogLayout first = first_layout(facts, choice, true, has_narrow_totals(facts));
    const LogLayout second = log_layout(facts, choice, 1);
    const int64_t seconds = most_second_logs(facts, choice);
    const int64_t entries = choice.pieces * first.capacity + seconds * second.capacity;
    most = max(most, choice.pieces * first.bytes + seconds * second.bytes +
                         regrouping_bytes(facts, first.copies * first.width, entries));
  }
  return most;
}

/// Declines if the indices have too little pattern for the logs.
Status run_logged(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const bool hot = choice.strategy == Strategy::Hot;
  const int64_t pieces = choice.pieces;
  const Kernel held =
      hot && holds_hot_runs(facts, statistics) ? kernel(job, context, Part::Held, false) : nullptr;
  const Kernel accumulate =
      held != nullptr ? held : kernel(job, context, hot ? Part::Hot : Part::Runs);
  const Kernel merge = kernel(job, context, Part::Merge);
  // As for a window, only a sample that the summation asked for may decide when a log overflows.
  const LogLayout layout =
      first_layout(facts, choice,
                   summation_wants_sample(facts) && !has_runs_of(statistics, 2 * kPositionsPerRun),
                   has_hot_copies(facts, statistics));
  const Scratch scratch(context, pieces * layout.bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;

  SumPiece logs[kMaxSumPieces];
  const Window window = hot ? window_for(facts, statistics) : Window{};
  uint64_t multiplier = kHashMultiplier;
  bool unsorted = false;
  const auto write_log = [&](int64_t index, const LogLayout& own, char* memory) {
    SumPiece log{.piece = cut(facts.positions, pieces, index, facts.width == 1 ? kCacheLine : 1),
                 .totals = memory + own.key_bytes,
                 .copies = own.copies,
                 .width = own.width,
                 .capacity = own.capacity,
                 .destination = context.arrays[facts.destination]};
    log.piece.keys = reinterpret_cast<int64_t*>(memory);
    log.piece.traffic = traffic;
    take_all_keys(facts, log.piece);
    const int64_t logged = hot ? sum_by_key(accumulate, job, context, log, window, multiplier)
                               : accumulate(&job, context.arrays, &log.piece);
    log.piece = {.end = logged, .last_column = facts.width, .keys = log.piece.keys};
    if (!ascends(log.piece)) __atomic_store_n(&unsorted, true, __ATOMIC_RELAXED);
    logs[index] = log;
    return logged;
  };

  int64_t overflowed[kMaxSumPieces];
  int64_t overflows = 0;
  int64_t outcome = for_each(context, pieces, [&](int64_t index) -> int64_t {
    const int64_t logged = write_log(index, layout, scratch.data() + index * layout.bytes);
    if (logged != kOverflow) return logged;
    const int64_t number = __atomic_fetch_add(&overflows, 1, __ATOMIC_RELAXED);
    overflowed[number] = index;
    return number < most_second_logs(facts, choice) ? 0 : kOverflow;
  });
  if (outcome < 0) return outcome == kOverflow ? Status::Declined : Status::Failed;
  const LogLayout roomy = overflows > 0 ? log_layout(facts, choice, 1) : layout;
  const Scratch second_logs(context, overflows * roomy.bytes);
  if (second_logs.data() == nullptr) return Status::NoMemory;
  if (overflows > 0) {
    outcome = for_each(context, overflows, [&](int64_t number) {
      return write_log(overflowed[number], roomy, second_logs.data() + number * roomy.bytes);
    });
  }
  if (outcome < 0) return Status::Failed;
  return merge_logs(merge, job, context, pieces, logs, !unsorted);
}

}  // namespace indexjit::cpu
